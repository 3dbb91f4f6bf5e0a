"""A generated problem, in each form that a tool may want. Every form is a fresh copy in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from benches.problems import GROUP_ROWS, Problem

CLUSTERS = 10_000


@dataclass(frozen=True)
class Data:
    problem: Problem
    folder: Path

    def stored(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def file(self, kind: str) -> Path:
        return self.folder / f"rows.{kind}"

    def files(self, copies: int) -> list[str]:
        """The Parquet file under several names: a large input at no cost in disk."""
        links = [self.folder / f"copy-{i}.parquet" for i in range(copies)]
        for link in links:
            if not link.exists():
                link.hardlink_to(self.file("parquet"))
        return [str(link) for link in links]

    @property
    def numeric_names(self) -> list[str]:
        return [f"x{j + 1}" for j in range(self.problem.columns)]

    @property
    def formula(self) -> str:
        factors = [f"g{j + 1}" for j in range(len(self.problem.levels))]
        return "y ~ " + " + ".join(self.numeric_names + factors + ["alias"] * self.problem.aliased)

    def arrays(self, order: str = "C", dtype: type = float) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The numeric columns, the response and the weights of the complete rows."""
        x = self.stored("x").T
        rows = ~np.isnan(x).any(axis=1) if self.problem.nulls else slice(None)
        weights = self.stored("weights")[rows].astype(dtype) if self.problem.weighted else None
        return np.array(x[rows], dtype, order=order), self.stored("y")[rows].astype(dtype), weights

    def sparse(self):
        """The sparse columns or the factors' dummies as a CSR matrix; None for a dense problem."""
        from scipy import sparse

        if self.problem.dense:
            return None
        if self.problem.sparse_columns:
            return sparse.csr_matrix(sparse.load_npz(self.folder / "sparse.npz"))
        factors = zip(self.stored("codes"), self.problem.levels, strict=True)
        return sparse.hstack([sparse.identity(count, format="csr")[:, 1:][codes] for codes, count in factors], "csr")

    def clusters(self) -> np.ndarray:
        return np.random.default_rng(0).integers(CLUSTERS, size=self.problem.rows)

    def arrow(self, rows: slice = slice(None)) -> pa.Table:
        """All rows, with nulls as nulls, integers as integers and factors as dictionaries."""
        problem = self.problem
        columns = {"y": self.stored("y")[rows].copy()}
        for j, (name, values) in enumerate(zip(self.numeric_names, self.stored("x")[:, rows], strict=True)):
            dtype = (np.int32, np.int64)[j // 2 % 2] if problem.integers and j % 2 else values.dtype
            columns[name] = pa.array(values.astype(dtype), mask=np.isnan(values) if problem.nulls else None)
        for j, (codes, count) in enumerate(zip(self.stored("codes")[:, rows], problem.levels, strict=True)):
            labels = [f"level {code:04}" for code in range(count)]
            columns[f"g{j + 1}"] = pa.DictionaryArray.from_arrays(codes.copy(), labels)
        if problem.aliased:
            columns["alias"] = self.stored("x")[:2, rows].sum(axis=0)
        if problem.weighted:
            columns["weight"] = self.stored("weights")[rows].copy()
        if problem.grouped:
            columns["group"] = np.arange(problem.rows)[rows] // GROUP_ROWS
        return pa.table(columns)

    def pandas(self, rows: slice = slice(None)):
        return self.arrow(rows).to_pandas()

    def polars(self):
        import polars

        return polars.from_arrow(self.arrow())

    def chunks(self) -> pa.Table:
        """In batches of 997 rows, each with buffers of its own."""
        return pa.Table.from_batches([pa.concat_batches([batch]) for batch in self.arrow().to_batches(997)])

    def strings(self) -> pa.Table:
        table = self.arrow()
        fields = [
            field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field for field in table.schema
        ]
        return table.cast(pa.schema(fields))

    def shuffled(self) -> pa.Table:
        return self.arrow().take(np.random.default_rng(0).permutation(self.problem.rows))

    def clustered(self) -> pa.Table:
        return self.arrow().append_column("id", pa.array(self.clusters()))
