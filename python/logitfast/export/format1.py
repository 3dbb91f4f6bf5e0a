"""Model format 1, which is only read. It is restated here in the terms of format 2, whatever those become."""

from __future__ import annotations

import base64

import numpy as np

from .. import _core
from ..formula.clustering import is_sum_of_ways
from ..records.record import Record
from . import format2
from .model_file import Fields

_UNCHANGED = ("formula", "others", "columns", "levels", "state", "terms")
_UNCHANGED_OF_RECORD = ("firth", "cov_type", "outcomes", "n_missing", "missing")


def read_record(old: Fields) -> Record:
    fields = {name: old[name] for name in (*_UNCHANGED, *_UNCHANGED_OF_RECORD)}
    # Format 1 does not say whether x1, x2 and so on were the columns' own names.
    unnamed = old["others"] == [f"x{k + 1}" for k in range(len(old["others"]))]
    fields["arrays"] = {**old["arrays"], "ways": 1, "unnamed": unnamed} if old["arrays"] else None
    fields["options"] = {role: _option(role, option) for role, option in old["options"].items()}
    fields |= {"float_bits": {}, "time_zones": {}, "format_1_rules": True}
    fields["estimate"] = {"link": old["estimate"]["link"]}
    if old["sandwich"] is not None:
        fields["estimate"]["sandwich"] = _triangle(old["sandwich"])
    encoding = format2.read_encoding(fields)
    problem = _core.Problem(encoding.blueprint(), {}, old["estimate"]["link"])
    inverse = _triangle(old["inverse_information"])
    estimate = problem.restore(old["estimate"], inverse, fields["estimate"].get("sandwich"))
    return format2.record_around(estimate, fields, encoding)


def _option(role: str, option: Fields) -> Fields:
    """In format 1 a `cluster` such as `a + b` was arithmetic."""
    text = option.get("expression", "")
    if role == "cluster" and is_sum_of_ways(text) and not text.startswith(("C(", "I(")):
        return {"expression": f"I({text})"}
    return option


def _triangle(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64)
