"""Pointing a warning at the user's own line."""

from __future__ import annotations

import inspect
import os

_PACKAGE = os.path.dirname(__file__) + os.sep


def user_stacklevel() -> int:
    """The `stacklevel` with which a warning of the calling function names the first line outside this package."""
    frame = inspect.currentframe()
    level = 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    return level
