"""The fields of model format 2 that kinds of model share: an encoding, an estimate, and the record of a fit.

Each part has a function that writes it and one that reads it back. Both spell out every field, so that a change to a
class cannot change a file. A reader may raise any exception on a damaged field.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from .. import _core
from ..errors import out_of_memory
from ..formula.encoding import Encoding, numeric_width
from ..formula.penalised import penalised
from ..formula.spec import ROLES, Family, Spec, array_spec, assemble, parse_role, with_family
from ..formula.tree import EXPANSIONS, Atom
from ..prepare.response import Outcomes
from ..records.record import Method, Record, SetCounts
from ..sources.kinds import ColumnType, Kind
from .model_file import Fields

_STATE = ("mean", "sd", "breaks", "columns")
"""What a transform may have learnt."""


def encoding_fields(encoding: Encoding) -> Fields:
    """The formula and its options, with all that was learnt about their columns."""
    spec = encoding.spec
    types = {name: encoding.types[name] for name in replace(spec, by=()).columns}
    arrays = {
        "intercept": () in spec.terms,
        "sparse": spec.sparse,
        "ways": len(spec.cluster_ways),
        "unnamed": spec.unnamed,
    }
    # A penalised model may have millions of coefficients. Their names follow from the other fields.
    terms = {"terms": encoding.names} if spec.free is None else {"unpenalized": sorted(spec.free)}
    response = {"family": spec.family, "response_levels": encoding.response.labels} if encoding.response else {}
    return {
        "formula": spec.formula,
        **response,
        "others": len(spec.others) if spec.unnamed and spec.is_penalised else spec.others,
        "arrays": arrays if spec.arrays else None,
        "options": {role: _option_fields(spec, role) for role in spec.roles},
        "columns": {name: column_type.kind for name, column_type in types.items()},
        "float_bits": {name: column_type.bits for name, column_type in types.items() if column_type.bits != 64},
        "time_zones": {name: column_type.zone for name, column_type in types.items() if column_type.zone},
        "format_1_rules": any(column_type.format_1 for column_type in types.values()),
        "levels": dict(encoding.levels),
        "state": {
            name: {key: learnt[key] for key in _STATE if key in learnt} for name, learnt in encoding.state.items()
        },
        **terms,
    }


def read_encoding(fields: Fields) -> Encoding:
    spec = with_family(_read_spec(fields), _read_family(fields))
    if "unpenalized" in fields:
        spec = penalised(spec, tuple(fields["unpenalized"]))
    _check_learnt(spec, fields)
    types = {name: _read_type(fields, name) for name in spec.columns}
    encoding = Encoding(spec, types, fields["levels"], fields["state"], fields.get("response_levels", ()))
    if not spec.is_penalised and encoding.names != fields["terms"]:
        raise ValueError("its terms are not those of its formula")
    return encoding


def _read_family(fields: Fields) -> Family:
    family: Family = fields.get("family", "binary")
    if family not in get_args(Family):
        raise ValueError("its family is unknown")
    if family != "binary" and not 2 <= len(set(fields["response_levels"])) == len(fields["response_levels"]):
        raise ValueError("its response needs two or more different levels")
    return family


def _read_type(fields: Fields, name: str) -> ColumnType:
    bits = fields["float_bits"].get(name, 64)
    if bits not in (16, 32, 64):
        raise ValueError("a column has floats of no known width")
    zone = fields["time_zones"].get(name)
    return ColumnType(fields["columns"][name], bits=bits, zone=zone, format_1=bool(fields["format_1_rules"]))


def estimate_fields(estimate: _core.Estimate) -> Fields:
    try:
        plain, arrays = estimate.save()
    except _core.Fault as fault:
        raise out_of_memory(fault.args[0]["bytes"]) from None
    return {**plain, **arrays}


def read_estimate(fields: Fields, encoding: Encoding, threads: int) -> _core.Estimate:
    return restore_estimate(fields, encoding.problem({}, fields["link"]), threads)


def restore_estimate(fields: Fields, problem: _core.Problem, threads: int) -> _core.Estimate:
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in fields.items() if name not in arrays}
    return _core.Estimate.restore(problem, plain, arrays, threads)


def record_fields(record: Record) -> Fields:
    """All of a record but its encoding, which several records may share."""
    causes = {"separation_causes": list(record.causes)} if record.causes else {}
    sets = {"sets": _set_fields(record.sets)} if record.sets else {}
    return {
        **causes,
        **sets,
        "firth": record.method.firth,
        "cov_type": record.method.cov_type,
        **row_fields(record.outcomes, record.n_missing, record.missing),
        "params": record.params.tolist(),
        "bse": record.bse.tolist(),
        "estimate": estimate_fields(record.estimate),
    }


def _set_fields(sets: SetCounts) -> Fields:
    return {"used": sets.used, "dropped": sets.dropped, "dropped_rows": sets.dropped_rows}


def row_fields(outcomes: Outcomes, n_missing: int, missing: Mapping[str, int]) -> Fields:
    """What every fit says about its rows: the two labels of the response, and what was missing."""
    return {"outcomes": [outcomes.event, outcomes.other], "n_missing": n_missing, "missing": list(missing.items())}


def read_outcomes(fields: Fields) -> Outcomes:
    event, other = fields["outcomes"]
    return Outcomes(event=event, other=other)


def read_missing(fields: Fields) -> dict[str, int]:
    return {str(name): int(count) for name, count in fields["missing"]}


def read_record(fields: Fields, encoding: Encoding, threads: int) -> Record:
    return record_around(read_estimate(fields["estimate"], encoding, threads), fields, encoding)


def record_around(estimate: _core.Estimate, fields: Fields, encoding: Encoding) -> Record:
    """The record of an estimate that has already been read from these fields."""
    method = Method(fields["estimate"]["link"], bool(fields["firth"]), str(fields["cov_type"]))
    record = Record(encoding, estimate, read_outcomes(fields), method, int(fields["n_missing"]), read_missing(fields))
    record.causes = list(map(str, fields.get("separation_causes", ())))
    if encoding.spec.is_conditional:
        sets = fields["sets"]
        record.sets = SetCounts(int(sets["used"]), int(sets["dropped"]), float(sets["dropped_rows"]))
    if np.isfinite(record.params).any() and not estimate.covered():
        raise ValueError("the fit has no covariance")
    _check_statistics(record, has_sandwich="sandwich" in fields["estimate"])
    return record


def _option_fields(spec: Spec, role: str) -> Fields:
    atom = spec.roles[role]
    if spec.arrays or atom == Atom.column(atom.name):
        return {"column": atom.name}
    return {"expression": spec.written[role]}


def _read_spec(fields: Fields) -> Spec:
    options = {role: fields["options"][role] for role in ROLES if role in fields["options"]}
    others = fields["others"] if isinstance(fields["others"], int) else tuple(fields["others"])
    if arrays := fields["arrays"]:
        names = len(others) if arrays["unnamed"] and isinstance(others, tuple) else others
        return array_spec(names, bool(arrays["intercept"]), tuple(options), bool(arrays["sparse"]), arrays["ways"])
    written = {}
    roles = {}
    for role, option in options.items():
        if "column" in option:
            written[role] = option["column"]
            roles[role] = Atom.column(option["column"])
        else:
            written[role] = option["expression"]
            roles[role] = parse_role(role, written[role])
    return assemble(fields["formula"], written, roles, (), lambda _: tuple(fields["others"]))


def _check_learnt(spec: Spec, fields: Fields) -> None:
    """Levels and transform state reach the core as they are, so their shapes must be right."""
    if not set(fields["columns"].values()) <= set(get_args(Kind)):
        raise ValueError("a column is of no known kind")
    min_levels = 1 if spec.is_penalised else 2
    for levels in fields["levels"].values():
        if not isinstance(levels, list) or not min_levels <= len(set(levels)) == len(levels):
            raise ValueError("a factor needs two or more different levels")
    for node in (node for atom in spec.atoms for node in atom.node.walk() if node.op in EXPANSIONS):
        state = fields["state"][node.value[0]]
        has_every_piece = all(0 < len(pieces) == len(state["breaks"]) - 1 for pieces in state["columns"])
        if len(state["columns"]) != numeric_width(node) or not has_every_piece:
            raise ValueError(f"the state of {node.value[0]} has the wrong shape")


def _check_statistics(record: Record, has_sandwich: bool) -> None:
    """Each method needs its own statistics, and totals are divided by."""
    statistics = record.statistics
    method = record.method
    needed = ["penalised", "penalised_null"] if method.firth else []
    if record.design_based:
        needed.append("wald")
    clustered = {method.cov_type == "cluster", "cluster" in record.spec.roles, statistics["clusters"] is not None}
    mismatched = len(clustered) > 1 or has_sandwich == (method.cov_type == "nonrobust")
    if mismatched or any(statistics[name] is None for name in needed):
        raise ValueError("its statistics are not those of its options")
    totals = [statistics["observations"], statistics["mean_weight"]]
    if record.encoding.response:
        totals.append(sum(statistics["levels"]))  # a group may lack some of several outcomes
    else:
        totals += [statistics["successes"], statistics["failures"]]
    if not all(0 < total < math.inf for total in totals):
        raise ValueError("its totals are not positive")
    if any(statistics[name] > 0 for name in ("log_likelihood", "null_log_likelihood")):
        raise ValueError("a likelihood is above one")
