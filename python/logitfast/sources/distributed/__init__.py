"""Dask and Spark frames, whose rows stay on their workers."""
