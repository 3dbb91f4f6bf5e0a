"""Fast, exact logistic regression with full inference, for data of any size."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._core import VERSION as __version__
from .api import fit, fit_arrays, fit_groups, fit_path, fit_path_arrays
from .errors import (
    AliasWarning,
    ConvergenceError,
    DataError,
    DataWarning,
    FormulaError,
    LogitfastError,
    MissingExtraError,
    NoInferenceError,
    SeparationError,
    SeparationWarning,
    TooLargeError,
    UnknownColumnError,
)
from .results.fit import Fit
from .results.model import Model

if TYPE_CHECKING:
    from .probability import expit, logit, odds, odds_ratio
    from .results.absorbed import AbsorbedFit
    from .results.conditional import ConditionalFit
    from .results.groups import GroupFits
    from .results.levels import MultinomialFit, OrdinalFit
    from .results.path import FitPath
    from .results.penalised import PenalisedFit
    from .results.saving import load
    from .results.table import Table, table
    from .sources.csv.options import csv

__all__ = [
    "AbsorbedFit",
    "AliasWarning",
    "ConditionalFit",
    "ConvergenceError",
    "DataError",
    "DataWarning",
    "Fit",
    "FitPath",
    "FormulaError",
    "GroupFits",
    "LogitfastError",
    "MissingExtraError",
    "Model",
    "MultinomialFit",
    "NoInferenceError",
    "OrdinalFit",
    "PenalisedFit",
    "SeparationError",
    "SeparationWarning",
    "Table",
    "TooLargeError",
    "UnknownColumnError",
    "__version__",
    "csv",
    "expit",
    "fit",
    "fit_arrays",
    "fit_groups",
    "fit_path",
    "fit_path_arrays",
    "load",
    "logit",
    "odds",
    "odds_ratio",
    "table",
]

_ON_FIRST_USE = {
    "AbsorbedFit": ".results.absorbed",
    "ConditionalFit": ".results.conditional",
    "FitPath": ".results.path",
    "PenalisedFit": ".results.penalised",
    "GroupFits": ".results.groups",
    "Table": ".results.table",
    "table": ".results.table",
    "MultinomialFit": ".results.levels",
    "OrdinalFit": ".results.levels",
    "csv": ".sources.csv.options",
    "load": ".results.saving",
    **dict.fromkeys(("expit", "logit", "odds", "odds_ratio"), ".probability"),
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plot"):
        return importlib.import_module(f".{name}", __name__)
    if name in _ON_FIRST_USE:
        return globals().setdefault(name, getattr(importlib.import_module(_ON_FIRST_USE[name], __name__), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
