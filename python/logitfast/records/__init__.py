"""What a fitted model consists of. Analyses, renderers and exporters read it."""
