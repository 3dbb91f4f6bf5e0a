"""One CSV file among the files of a reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from ..files.listing import File
from ..reader import Needs
from ..store import prefetch
from ..tables import LABELS, table_of
from .cells import MISSING_LABELS, BadCell, Column, trimmed
from .lines import Block
from .options import Csv
from .survey import Survey
from .text import CsvText

_SURVEY_BYTES = 1 << 20
"""The text from which types are judged at a time: some thousands of rows."""
_MAX_BLOCK_BYTES = 1 << 23

_Quoted = Literal["some", "labels", "all"]
"""Which cells a file quotes: only some of a column's labels, if any; all its labels; or all cells of every kind."""


class CsvPart:
    """Files with the same options find each other in `siblings`, and are typed together as if they were one."""

    rereadable = False
    index_names: Sequence[str] = ()
    rows: int | None = None

    def __init__(self, file: File, options: Csv, needs: Needs, siblings: list[CsvPart]) -> None:
        self.file = file
        self._options = replace(options, paths=())
        self._needs = needs
        self._quoted: dict[str, _Quoted] = {}
        self._text = CsvText(file, options, [*needs.columns, *needs.verbatim])
        self.names = [name for name in self._text.names if name]
        # A file with another separator may well have another decimal mark.
        alike = (part for part in siblings if (part._options, part._text.sep) == (self._options, self._text.sep))
        first = next(alike, None)
        self._family: list[CsvText] = first._family if first else []
        self._columns: dict[str, Column] = first._columns if first else {}
        self._family.append(self._text)
        if not first:
            siblings.append(self)

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        if unknown := [name for name in columns if name not in self._columns]:
            self._columns.update(self._survey(unknown))
        return pa.schema([(name, self._columns[name].kind) for name in columns])

    def tables(self, columns: Sequence[str], batch_bytes: int, start: int) -> Iterator[tuple[int, pa.Table]]:
        self.schema(columns)
        plans = [self._columns[name] for name in columns]
        floats = [plan for plan in plans if plan.kind == pa.float64()]
        mark = floats[0].mark if floats else "."
        nulls = floats[0].missing if floats else ()
        kinds = dict.fromkeys(columns or self.names[:1], LABELS)
        kinds.update({plan.name: plan.kind for plan in floats if plan.mark == mark})
        first = 0
        # A cell of two characters becomes eight bytes.
        block_bytes = min(batch_bytes // 2, _MAX_BLOCK_BYTES)
        with closing(prefetch(self._text.blocks(block_bytes))) as blocks:
            for block in blocks:
                cells = self._text.cells(block, kinds, nulls, mark)
                if cells.num_rows:
                    converted = [self._convert(plan, cells, block) for plan in plans]
                    yield first, table_of(converted, columns, cells.num_rows)
                    first += cells.num_rows

    def _convert(self, plan: Column, cells: pa.Table, block: Block) -> pa.Array:
        try:
            values = plan.convert(cells.column(plan.name).chunk(0))
            if plan.na_may_be_label and pc.equal(values.dictionary, "NA").true_count:
                return self._settle_na(plan, values, block)
            return values
        except BadCell as bad:
            raise self._text.cell_error(block, plan.name, *bad.args) from None

    def _settle_na(self, plan: Column, labels: pa.DictionaryArray, block: Block) -> pa.Array:
        """The labels, with null for each NA that is missing. R quotes the label "NA", and leaves a missing one bare."""
        if plan.name not in self._quoted:
            self._quoted[plan.name] = self._which_quoted(plan.name)
        quoted = self._quoted[plan.name]
        if quoted != "some":
            written = labels
            if b'"NA"' in block.data:
                written = self._text.cells(block.with_quotes(), {plan.name: LABELS}).column(0).chunk(0)
            is_bare = pc.equal(trimmed(written.dictionary, ()), "NA").take(written.indices)
            labels = pc.if_else(is_bare, None, labels.dictionary_decode()).dictionary_encode()
        if quoted != "labels" and "NA" not in plan.levels and pc.equal(labels.dictionary, "NA").true_count:
            raise BadCell(
                "NA",
                "could be a code like the others or a missing value; give lf.csv(path, na_values=['NA']) "
                "if it is missing, or lf.csv(path, na_values=['']) if it is a code",
            )
        return labels

    def _which_quoted(self, name: str) -> _Quoted:
        """Judged by the first block in which the column has a label."""
        with closing(self._text.blocks(_SURVEY_BYTES)) as blocks:
            for block in map(Block.with_quotes, blocks):
                cells = self._text.cells(block, {name: LABELS})
                if not cells.num_rows:
                    continue
                texts = trimmed(cells[name].chunk(0).dictionary, MISSING_LABELS).drop_null()
                if texts:
                    if pc.starts_with(texts, '"').false_count:
                        return "some"
                    first_row = next(row for _, row in self._text.rows(block) if any(row))
                    return "all" if all(cell.startswith('"') for cell in first_row if cell) else "labels"
        return "some"

    def _survey(self, names: Sequence[str]) -> dict[str, Column]:
        surveys = [Survey(name, self._options, self._needs) for name in names]
        unsettled = surveys
        mark = self._options.decimal
        surveyed = 0
        blocks = ((member, block) for member in self._family for block in member.blocks(_SURVEY_BYTES))
        for text, block in blocks:
            present = [survey for survey in unsettled if survey.name in text.names]
            if not present:
                continue
            cells = text.cells(block, {survey.name: LABELS for survey in present})
            if cells.num_rows:
                for survey in present:
                    blame = partial(text.cell_error, block, survey.name)
                    survey.add(cells.column(survey.name).chunk(0), text.sep, blame)
            marks = {survey.mark for survey in surveys} - {None}
            mark = marks.pop() if len(marks) == 1 else None
            surveyed += len(block.data)
            if surveyed >= _SURVEY_BYTES // 2:
                unsettled = [survey for survey in unsettled if not survey.is_settled(mark)]
            if not unsettled:
                break
        return {survey.name: survey.column(mark) for survey in surveys}
