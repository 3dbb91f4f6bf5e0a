"""Pickles in format 1 look for `Published` here."""

from .model import Published

__all__ = ["Published"]
