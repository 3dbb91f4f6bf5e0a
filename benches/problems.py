"""What describes a benchmark's data. The same description always gives the same rows."""

import os
from dataclasses import dataclass

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
GROUP_ROWS = 200


@dataclass(frozen=True)
class Problem:
    full_rows: int
    columns: int
    full_levels: tuple[int, ...] = ()  # one factor for each entry
    sparse_columns: int = 0
    event_rate: float = 0.25
    float32: bool = False
    integers: bool = False  # every other column
    nulls: float = 0.0  # the share of rows that have one
    weighted: bool = False
    sorted_by_response: bool = False
    eventless_levels: int = 0
    aliased: bool = False  # adds the sum of the first two columns
    firth: bool = False
    grouped: bool = False
    files: tuple[str, ...] = ()  # "parquet", "csv"

    @property
    def rows(self) -> int:
        """Rows after BENCH_SCALE, never so few that the estimate stops existing."""
        floor = min(self.full_rows, 20 * max(1000, self.columns, self.sparse_columns))
        rows = max(floor, round(self.full_rows * SCALE))
        return rows - rows % GROUP_ROWS if self.grouped else rows

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(min(count, self.rows // 400) for count in self.full_levels)

    @property
    def dense(self) -> bool:
        return not (self.full_levels or self.sparse_columns)

    @property
    def shape(self) -> str:
        factors = f" + factors of {' / '.join(f'{count:,}' for count in self.levels)} levels" if self.levels else ""
        return f"{self.rows:,} x {self.columns + self.sparse_columns:,}{factors}"
