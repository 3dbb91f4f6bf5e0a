"""The fits of many groups in a model file: their shared encoding once, and then each group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

from ..formula.encoding import Encoding
from ..records.groups import Figures, GroupsRecord, KeyColumn, Stored
from ..records.record import BaseRecord, Record
from ..sources.kinds import Kind
from .format2 import encoding_fields, read_encoding
from .model_file import Fields


def groups_fields(groups: GroupsRecord, fit_fields: Callable[[Any], Fields]) -> Fields:
    """`fit_fields` writes the record of one group."""
    listed: list[Fields] = []
    for place, key in enumerate(zip(*groups.labels, strict=True)):
        reason = groups.reason(place)
        if reason is None:
            listed.append({"key": key, "fit": fit_fields(groups.record(place))})
        else:
            listed.append({"key": key, "nobs": float(groups.figures.nobs[place]), "reason": reason})
    by = [{"name": key.name, "kind": key.kind, "stored": key.stored, "zone": key.zone} for key in groups.by]
    return {**encoding_fields(groups.encoding), "by": by, "groups": listed}


def read_groups(fields: Fields, read_fit: Callable[[Fields, Encoding], BaseRecord]) -> GroupsRecord:
    encoding = read_encoding(fields)
    by = [KeyColumn(key["name"], key["kind"], key["stored"], key["zone"]) for key in fields["by"]]
    if not by or not all(column.kind in get_args(Kind) and column.stored in get_args(Stored) for column in by):
        raise ValueError("its key columns are of no known kind")
    listed = fields["groups"]
    keys = [tuple(group["key"]) for group in listed]
    if len(set(keys)) < len(keys) or any(len(key) != len(by) for key in keys):
        raise ValueError("its groups do not each have a key of their own")
    figures = Figures.blank(len(listed), len(encoding.coefficients))
    records: dict[int, BaseRecord] = {}
    reasons: dict[str, int] = {}
    for place, group in enumerate(listed):
        if "fit" not in group:
            figures.nobs[place] = group["nobs"]
            figures.failures[place] = reasons.setdefault(str(group["reason"]), len(reasons))
            continue
        record = read_fit(group["fit"], encoding)
        records[place] = record
        figures.nobs[place] = record.nobs
        figures.deviance[place] = record.deviance
        figures.params[place] = record.params
        if isinstance(record, Record):
            figures.n_aliased[place] = len(record.aliased)
            figures.n_separated[place] = len(record.separated)
            figures.df_reference[place] = record.df_reference
            figures.bse[place] = record.bse
    labels = [[key[column] for key in keys] for column in range(len(by))]
    return GroupsRecord(encoding, by, labels, figures, list(reasons), records.__getitem__)
