"""The classes that users hold. They are thin: each method hands its work to an analysis, a renderer or an exporter."""
