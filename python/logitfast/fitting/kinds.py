"""Which module fits each kind of model."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ..formula.spec import Spec
from ..sources.source import Source
from .job import Job
from .refusals import check_combination, features_of

_KINDS = {
    "a path": "path",
    "penalised groups": "penalised_groups",
    "a penalty": "penalised",
    "fit_groups": "groups",
    "absorbed effects": "absorbed",
    "strata=": "conditional",
    "family=": "levels",
}
"""For a feature (see `features_of`), the module of this package whose `fit(job)` gives the result. The first that a
call has is taken, and `plain` if it has none. Each is imported on first use."""


def fit_model(function: str, spec: Spec, source: Source, chosen: Mapping[str, Any]) -> Any:
    """Fit the kind of model that a public function was asked for, and close the source."""
    with source:
        fit = _fitter(features_of(function, chosen, spec))
        return fit(Job(spec, source, chosen))


@lru_cache(maxsize=128)
def _fitter(features: frozenset[str]) -> Callable[[Job], Any]:
    check_combination(features)
    name = next((module for feature, module in _KINDS.items() if feature in features), "plain")
    fit: Callable[[Job], Any] = importlib.import_module(f".{name}", __package__).fit
    return fit
