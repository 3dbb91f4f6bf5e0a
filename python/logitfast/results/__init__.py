"""The results object, and one small module for each thing that can be asked of it."""
