"""The model file: strict JSON, in format version 1. docs/model-format.md describes each field."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from .. import _core
from ..errors import DataError
from ..formula.encoding import Encoding, numeric_width
from ..formula.expression import STATEFUL, Atom, parse_expression
from ..formula.spec import ROLES, Spec, array_spec, assemble
from ..prepare.response import Outcomes
from ..records.record import Method, Record
from ..sources.kinds import ColumnType, Kind
from .output import atomic_write

FORMAT, VERSION = "logitfast-model", 1


def save(record: Record, path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    with atomic_write(path, inputs) as file:
        file.write(dumps(record))


def dumps(record: Record) -> bytes:
    spec, encoding = record.spec, record.encoding
    estimate, inverse, sandwich = record.completed.save()
    roles = {
        role: {"column": a.name} if a == Atom.column(a.name) else {"expression": spec.written[role]}
        for role, a in spec.roles.items()
    }
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "formula": spec.formula,
        "others": spec.others,
        "arrays": {"intercept": not spec.terms[0], "sparse": spec.sparse} if spec.arrays else None,
        "options": roles,
        "firth": record.method.firth,
        "cov_type": record.method.cov_type,
        "outcomes": record.outcomes,
        "columns": {name: encoding.types[name].kind for name in replace(spec, by=()).columns},
        "levels": encoding.levels,
        "state": encoding.state,
        "n_missing": record.n_missing,
        "missing": list(record.missing.items()),
        "terms": encoding.names,
        "params": record.params.tolist(),
        "bse": record.bse.tolist(),
        "estimate": estimate,
        "inverse_information": _packed(inverse),
        "sandwich": None if sandwich is None else _packed(sandwich),
    }
    document = _strict(fields)
    return json.dumps({**document, "sha256": _checksum(document)}, allow_nan=False).encode() + b"\n"


def loads(content: bytes, name: str) -> Record:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is damaged, or is not a logitfast model: it is not JSON ({error})") from None
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1 or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a logitfast model: it has no format name and version")
    if version > VERSION:
        raise DataError(f"{name} has format version {version}, newer than {VERSION}; upgrade logitfast")
    try:
        if document.pop("sha256") != _checksum(document):
            raise ValueError("its checksum does not match")
        return _record(_loose(document))
    except Exception as error:  # the binding reports a missing field as a plain Exception
        raise DataError(f"{name} is damaged ({type(error).__name__}: {error}); save the model again") from None


def _checksum(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN, so each is written as `{"float": "inf"}` and so on."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _loose(value: Any) -> Any:
    if isinstance(value, dict):
        if len(value) == 1 and value.get("float") in ("inf", "-inf", "nan"):
            return float(value["float"])
        return {key: _loose(item) for key, item in value.items()}
    return [_loose(item) for item in value] if isinstance(value, list) else value


def _packed(triangle: np.ndarray) -> str:
    return base64.b64encode(triangle.astype("<f8", copy=False).data).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64)


def _spec(fields: dict[str, Any]) -> Spec:
    options, others = (
        {role: fields["options"][role] for role in ROLES if role in fields["options"]},
        tuple(fields["others"]),
    )
    if fields["arrays"]:
        return array_spec(others, bool(fields["arrays"]["intercept"]), tuple(options), bool(fields["arrays"]["sparse"]))
    written = {role: own["column" if "column" in own else "expression"] for role, own in options.items()}
    roles = {
        role: (Atom.column if "column" in options[role] else parse_expression)(text) for role, text in written.items()
    }
    return assemble(fields["formula"], written, roles, (), lambda _: others)


def _check_learnt(spec: Spec, fields: dict[str, Any]) -> None:
    """Levels and transform state reach the core as they are, so their shapes must be right."""
    if not set(fields["columns"].values()) <= set(get_args(Kind)):
        raise ValueError("a column is of no known kind")
    for levels in fields["levels"].values():
        if not isinstance(levels, list) or len(set(levels)) != len(levels) or len(levels) < 2:
            raise ValueError("a factor needs two or more different levels")
    for node in (node for atom in spec.atoms for node in atom.node.walk() if node.op in STATEFUL[2:]):
        breaks, columns = (fields["state"][node.value[0]][key] for key in ("breaks", "columns"))
        if len(columns) != numeric_width(node) or any(
            not pieces or len(pieces) + 1 != len(breaks) for pieces in columns
        ):
            raise ValueError(f"the state of {node.value[0]} has the wrong shape")


def _record(fields: dict[str, Any]) -> Record:
    spec = _spec(fields)
    _check_learnt(spec, fields)
    types = {name: ColumnType(fields["columns"][name]) for name in spec.columns}
    encoding = Encoding(spec, types, fields["levels"], fields["state"])
    if encoding.names != fields["terms"]:
        raise ValueError("its terms are not those of its formula")
    method = Method(fields["estimate"]["link"], bool(fields["firth"]), str(fields["cov_type"]))
    sandwich = None if fields["sandwich"] is None else _unpacked(fields["sandwich"])
    estimate = _core.Problem(encoding.blueprint(), {}, method.link).restore(
        fields["estimate"], _unpacked(fields["inverse_information"]), sandwich
    )
    missing = {str(name): int(count) for name, count in fields["missing"]}
    record = Record(encoding, estimate, Outcomes(*fields["outcomes"]), method, int(fields["n_missing"]), missing)
    _check_statistics(record, sandwich is not None)
    return record


def _check_statistics(record: Record, has_sandwich: bool) -> None:
    """Each method needs its own statistics, and totals are divided by."""
    statistics, method = record.statistics, record.method
    needed = ["penalised", "penalised_null"] * method.firth + ["wald"] * bool(record.design_based)
    clustered = {method.cov_type == "cluster", "cluster" in record.spec.roles, statistics["clusters"] is not None}
    mismatched = len(clustered) > 1 or has_sandwich == (method.cov_type == "nonrobust")
    if mismatched or any(statistics[name] is None for name in needed):
        raise ValueError("its statistics are not those of its options")
    if not all(0 < statistics[name] < math.inf for name in ("observations", "mean_weight", "successes", "failures")):
        raise ValueError("its totals are not positive")
    if any(statistics[name] > 0 for name in ("log_likelihood", "null_log_likelihood")):
        raise ValueError("a likelihood is above one")
