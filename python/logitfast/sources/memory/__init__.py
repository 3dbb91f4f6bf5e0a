"""Frames and arrays that the caller holds in memory."""
