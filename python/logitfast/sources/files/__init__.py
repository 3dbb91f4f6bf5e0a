"""Files, folders and datasets, read as one table."""
