"""The fits of many groups in a model file: their shared encoding once, and then each group."""

from __future__ import annotations

from typing import get_args

import numpy as np

from ..records.groups import Figures, GroupsRecord, KeyColumn, Stored
from ..records.record import Record
from ..sources.kinds import Kind
from .format2 import encoding_fields, read_encoding, read_record, record_fields
from .model_file import Fields


def groups_fields(groups: GroupsRecord) -> Fields:
    listed: list[Fields] = []
    for place, key in enumerate(zip(*groups.labels, strict=True)):
        reason = groups.reason(place)
        if reason is None:
            listed.append({"key": key, "fit": record_fields(groups.record(place))})
        else:
            listed.append({"key": key, "nobs": float(groups.figures.counts[place, 0]), "reason": reason})
    return {**encoding_fields(groups.encoding), "by": [column._asdict() for column in groups.by], "groups": listed}


def read_groups(fields: Fields, threads: int) -> GroupsRecord:
    encoding = read_encoding(fields)
    by = [KeyColumn(**column) for column in fields["by"]]
    if not by or not all(column.kind in get_args(Kind) and column.stored in get_args(Stored) for column in by):
        raise ValueError("its key columns are of no known kind")
    listed = fields["groups"]
    keys = [tuple(group["key"]) for group in listed]
    if len(set(keys)) < len(keys) or any(len(key) != len(by) for key in keys):
        raise ValueError("its groups do not each have a key of their own")
    params = np.full((len(listed), len(encoding.coefficients)), np.nan)
    figures = Figures(np.zeros((len(listed), 5)), params, params.copy(), np.full(len(listed), -1))
    records: dict[int, Record] = {}
    reasons: dict[str, int] = {}
    for place, group in enumerate(listed):
        if "fit" not in group:
            figures.counts[place] = group["nobs"], np.nan, 0, 0, np.inf
            figures.failures[place] = reasons.setdefault(str(group["reason"]), len(reasons))
            continue
        record = records[place] = read_record(group["fit"], encoding, threads)
        faults = len(record.aliased), len(record.separated)
        figures.counts[place] = record.nobs, record.estimate.deviance(), *faults, record.df_reference
        figures.params[place] = record.params
        figures.bse[place] = record.bse
    labels = [[key[column] for key in keys] for column in range(len(by))]
    return GroupsRecord(encoding, by, labels, figures, list(reasons), records.__getitem__)
