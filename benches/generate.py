"""Draws a problem's rows and writes them, with the reference fit, to a folder that every tool reads."""

from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
from scipy import optimize, sparse, special

from benches import reference
from benches.data import Data
from benches.problems import Problem

ENTRIES_PER_SPARSE_ROW = 15


def generate(problem: Problem, folder: Path) -> Data:
    """Fill `folder`, unless an earlier call has. Problems of one size share their draws, defects aside."""
    data = Data(problem, folder)
    if (folder / "reference.npy").exists():
        return data
    folder.mkdir(parents=True, exist_ok=True)
    truth = _write_rows(problem, folder)
    for kind in problem.files:
        write = {"parquet": pyarrow.parquet.write_table, "csv": pyarrow.csv.write_csv}[kind]
        write(data.arrow(), data.file(kind))
    np.save(folder / "reference.npy", reference.estimates(data, truth))
    return data


def _write_rows(problem: Problem, folder: Path) -> np.ndarray:
    """Returns the true coefficients."""
    rng = np.random.default_rng([problem.rows, problem.columns])
    n = problem.rows
    x, slopes = _numeric(problem, rng)
    eta, truth = slopes @ x, [slopes]
    codes = np.empty((len(problem.levels), n), np.int32)
    for factor, count in zip(codes, problem.levels, strict=True):
        share = np.arange(1, count + 1) ** -0.5
        factor[:] = rng.choice(count, n, p=share / share.sum())
        effects = rng.normal(0, 0.3, count)
        eta += effects[factor] - effects[0]
        truth.append(effects[1:] - effects[0])
    if problem.sparse_columns:
        matrix = _sparse(n, problem.sparse_columns, rng)
        sparse.save_npz(folder / "sparse.npz", matrix, compressed=False)
        truth.append(rng.normal(0, 0.25, problem.sparse_columns) / np.sqrt((matrix**2).sum(0) / (matrix != 0).sum(0)))
        eta += matrix @ truth[-1]
    intercept = optimize.brentq(lambda b: special.expit(b + eta[:200_000]).mean() - problem.event_rate, -500, 500)
    y = (rng.random(n) < special.expit(intercept + eta)).astype(float)

    if problem.eventless_levels:
        y[codes[0] >= problem.levels[0] - problem.eventless_levels] = 0
    if problem.nulls:
        rows = np.flatnonzero(rng.random(n) < problem.nulls)
        x[rng.integers(problem.columns, size=len(rows)), rows] = np.nan
    if problem.sorted_by_response:
        order = np.argsort(y, kind="stable")
        x, y = x.take(order, axis=1), y[order]
    if problem.weighted:
        np.save(folder / "weights.npy", rng.geometric(0.4, n).astype(float))
    for name, array in {"x": x, "y": y, "codes": codes}.items():
        np.save(folder / f"{name}.npy", array)
    return np.concatenate([[intercept], *truth])


def _numeric(problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Columns, one to a row of the result, and their slopes.

    Neighbours correlate at about 0.6 and all pairs at 0.16 or more. Scales span five decades, no column is centred,
    and every fourth is log-normal.
    """
    n, p = problem.rows, problem.columns
    x, slopes = np.empty((p, n), np.float32 if problem.float32 else float), np.empty(p)
    common, chain = 0.4 * rng.standard_normal(n), rng.standard_normal(n)
    for j in range(p):
        chain = 0.5 * chain + 0.866 * rng.standard_normal(n)
        z = common + 0.917 * chain
        z = np.exp(0.8 * z) if j % 4 == 1 else z + rng.uniform(0, 3)
        x[j] = np.rint(z * 10 ** rng.uniform(0, 3)) if problem.integers and j % 2 else z * 10 ** rng.uniform(-2, 3)
        slopes[j] = rng.normal() / np.sqrt(p) / x[j, :100_000].std()
    return x, slopes


def _sparse(n: int, p: int, rng: np.random.Generator) -> sparse.csr_array:
    """Positive, skewed entries, with one in each of 15 bands of columns and the first of a band the commonest."""
    edges = np.linspace(0, p, ENTRIES_PER_SPARSE_ROW + 1).astype(np.int32)
    indices = (edges[:-1] + (np.diff(edges) * rng.random((n, len(edges) - 1)) ** 1.5).astype(np.int32)).ravel()
    values = rng.lognormal(0, 0.5, len(indices)) * (10 ** rng.uniform(-1, 1, p))[indices]
    starts = np.arange(0, len(indices) + 1, ENTRIES_PER_SPARSE_ROW, dtype=np.int32)
    return sparse.csr_array((values, indices, starts), shape=(n, p))
