"""Opening a saved model."""

from __future__ import annotations

import os
from pathlib import Path

from ..errors import DataError
from ..export.model_file import loads
from ..sources.source import Settings
from .fit import Fit, unpickle

__all__ = ["load", "unpickle"]
"""Pickles in format 1 look for `unpickle` here."""


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. The file is data only: nothing in it is run."""
    try:
        return Fit(loads(Path(path).expanduser().read_bytes(), os.fspath(path)), Settings())
    except OSError as error:
        raise DataError(f"cannot read {os.fspath(path)}: {error.strerror or error}") from error
