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
from ..sources.kinds import ColumnType
from ..sources.labels import Label
from ..sources.source import Settings
from .access import Opened, open_predictors


class _KeyedSpec(Spec):
    """A spec whose predictions read the keys too."""

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return (*dict.fromkeys([*super().predictors, *columns_of(self.by)]),)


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
        return Opened(source, layout, encoding.state, encoding.names)

    def predict(self, opened: Opened, frame: _core.Frame, kind: str, lenient: bool) -> np.ndarray:
        """NaN where a key or a predictor is missing and, if `lenient`, where the group has no model."""
        values = frame.evaluate({"number": 0.0})
        values.fill(np.nan)

        def score(key: tuple[Label, ...], rows: np.ndarray, own: _core.Frame) -> None:
            place = self._places.get(key)
            if place is None or self._groups.reason(place) is not None:
                if lenient:
                    return
                raise self._without_model(key, place)
            try:
                values[rows] = self._groups.record(place).estimate.scored({}).predict(own, kind, lenient)
            except _core.Fault as fault:
                if "row" in fault.args[0]:
                    fault.args[0]["row"] = int(rows[fault.args[0]["row"]])
                raise

        _core.Groups.for_each_in(frame, [opened.layout.lowering.values(atom.node) for atom in self._spec.by], score)
        return values

    def _without_model(self, key: tuple[Label, ...], place: int | None) -> DataError:
        pairs = zip(self._groups.by, key, strict=True)
        name = ", ".join(f"{column.name} = {column.values([label])[0]!r}" for column, label in pairs)
        cause = "the fit never saw it" if place is None else self._groups.reason(place)
        return DataError(f'the group {name} has no model ({cause}); drop its rows, or predict with unseen="nan"')
