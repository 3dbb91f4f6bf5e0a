"""One small module for each thing that can be asked of a fitted model."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "access",
    "averaging",
    "discrimination",
    "effects",
    "hypotheses",
    "levels",
    "nesting",
    "predictors",
    "profile",
    "risks",
    "rowwise",
    "selection",
]
"""Loaded on first use, since a fit needs none of them."""

if TYPE_CHECKING:
    from . import (
        access,
        averaging,
        discrimination,
        effects,
        hypotheses,
        levels,
        nesting,
        predictors,
        profile,
        risks,
        rowwise,
        selection,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f".{name}", __name__)
