"""Scoring each row by the model of its group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from ..errors import DataError
from ..formula.expression import Atom
from ..formula.spec import Spec, columns_of
from ..records.groups import GroupsRecord
from ..records.record import BaseRecord
from ..sources.kinds import ColumnType
from ..sources.labels import Label
from ..sources.source import Settings
from .prediction import output_names, scorer
from .predictors import Opened, open_predictors


class _KeyedSpec(Spec):
    """A spec whose predictions read the keys too."""

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return (*dict.fromkeys([*super().predictors, *columns_of(self.by)]),)


def _scores(record: BaseRecord, frame: _core.Frame, kind: str, lenient: bool) -> np.ndarray:
    response = record.encoding.response
    if response is None:
        return record.scored({}).predict(frame, kind, lenient)
    return scorer(record.scored_levels(), response, record.method.link, kind, lenient)(frame)


class Router:
    def __init__(self, groups: GroupsRecord) -> None:
        self._groups = groups
        self._places = {key: place for place, key in enumerate(zip(*groups.labels, strict=True))}
        shared = {field.name: getattr(groups.encoding.spec, field.name) for field in fields(Spec)}
        shared["by"] = tuple(map(Atom.column, groups.names))
        self._spec = _KeyedSpec(**shared)

    def open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str]) -> Opened:
        encoding = self._groups.encoding
        types = {column.name: ColumnType(column.kind) for column in self._groups.by} | dict(encoding.types)
        source, layout = open_predictors(self._spec, types, encoding.levels, data, settings, offset, keep)
        return Opened(source, layout, encoding.state, encoding.coefficients.names)

    def predict(self, opened: Opened, frame: _core.Frame, kind: str, lenient: bool) -> np.ndarray:
        """NaN where a key or a predictor is missing and, if `lenient`, where the group has no model."""
        outputs = len(output_names(kind, self._groups.encoding.response))
        values = np.full((outputs, len(frame.evaluate({"number": 0.0}))), np.nan)

        def score(key: tuple[Label, ...], rows: np.ndarray, group_frame: _core.Frame) -> None:
            place = self._places.get(key)
            if place is None or self._groups.reason(place) is not None:
                if lenient:
                    return
                raise self._without_model(key, place)
            try:
                values[:, rows] = _scores(self._groups.record(place), group_frame, kind, lenient).reshape(outputs, -1)
            except _core.Fault as fault:
                if "row" in fault.args[0]:
                    fault.args[0]["row"] = int(rows[fault.args[0]["row"]])
                raise

        _core.Groups.for_each_in(frame, [opened.layout.lowering.values(atom.node) for atom in self._spec.by], score)
        return values.ravel()

    def _without_model(self, key: tuple[Label, ...], place: int | None) -> DataError:
        pairs = zip(self._groups.by, key, strict=True)
        name = ", ".join(f"{column.name} = {column.values([label])[0]!r}" for column, label in pairs)
        cause = "the fit never saw it" if place is None else self._groups.reason(place)
        return DataError(f'the group {name} has no model ({cause}); drop its rows, or predict with unseen="nan"')
