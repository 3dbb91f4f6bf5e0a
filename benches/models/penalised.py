"""Lasso paths on dense data, and single penalised fits on sparse words and on factors."""

from functools import partial
from typing import Any, NamedTuple

import logitfast as lf
import numpy as np
import pandas as pd
import scipy.sparse

from benches.models.contest import Contest, Peer, Timed, run_script, zipf

# A peer's objective may exceed ours by this share.
OBJECTIVE_GAP = 1e-6
# A path is checked at every ninth of its hundred penalties, which takes in both ends.
CHECKED = slice(None, None, 9)
FACTOR_LEVELS = (3, 8, 24, 50, 200, 500, 1500, 4000, 10_000, 30_000, 80_000, 180_000)


class Problem(NamedTuple):
    x: Any  # dense for a path, which standardises; otherwise sparse, and left as it is
    y: np.ndarray
    l1_ratio: float
    folds: int = 0
    frame: pd.DataFrame | None = None  # the factors that `x` codes

    @property
    def is_path(self) -> bool:
        return isinstance(self.x, np.ndarray)

    def penalties(self, fit: Any) -> np.ndarray:
        return np.asarray(fit.penalties) if self.is_path else np.array([1 / len(self.y)])


def outcome(rng: np.random.Generator, eta: np.ndarray, spread: float) -> np.ndarray:
    eta = (eta - eta.mean()) / eta.std() * spread - 0.7
    return (rng.logistic(size=len(eta)) < eta).astype(float)


def dense(rows: int, columns: int, active: int, folds: int = 0) -> Problem:
    """Neighbours correlate at 0.6, all columns share a common factor, and their scales span four decades."""
    rng = np.random.default_rng(11)
    z = rng.standard_normal((columns, rows))
    for j in range(1, columns):
        z[j] = 0.6 * z[j - 1] + 0.8 * z[j]
    z += 0.4 * rng.standard_normal(rows)
    y = outcome(rng, rng.standard_normal(active) @ z[rng.choice(columns, active, replace=False)], 1.8)
    x = (z + rng.standard_normal((columns, 1))) * 10 ** rng.uniform(-2, 2, (columns, 1))
    return Problem(np.ascontiguousarray(x.T), y, 1.0, folds)


def ones_at(places: np.ndarray, columns: int) -> scipy.sparse.csr_matrix:
    """The matrix with a one at each row's `places`."""
    starts = np.arange(len(places) + 1) * places.shape[1]
    x = scipy.sparse.csr_matrix((np.ones(places.size), places.ravel(), starts), (len(places), columns))
    x.sum_duplicates()
    x.data[:] = 1
    return x


def words(l1_ratio: float) -> Problem:
    """Thirty hashed words a row. Ten come from its topic, one of fifty, so words go together."""
    rng = np.random.default_rng(12)
    rows = 500_000
    columns = 1_000_000
    ranks = zipf(rng, columns, (rows, 30))
    ranks[:, :10] = (ranks[:, :10] + rng.integers(50, size=(rows, 1)) * 1009) % columns
    x = ones_at(rng.permutation(columns)[ranks], columns)
    effects = rng.standard_normal(columns) * (rng.random(columns) < 0.1)
    return Problem(x, outcome(rng, x @ effects, 1.8), l1_ratio)


def factors() -> Problem:
    rng = np.random.default_rng(13)
    frame = pd.DataFrame()
    for number, levels in enumerate(FACTOR_LEVELS):
        frame[f"g{number}"] = pd.Categorical(rng.permutation(levels)[zipf(rng, levels, 2_000_000)])
    firsts = np.cumsum([0, *(len(frame[name].cat.categories) for name in frame)])
    codes = np.column_stack([frame[name].cat.codes for name in frame])
    x = ones_at(codes + firsts[:-1], firsts[-1])
    y = outcome(rng, x @ rng.standard_normal(x.shape[1]), 1.2)
    return Problem(x, y, 0.0, frame=frame.assign(y=y))


def fit(problem: Problem) -> Any:
    if problem.is_path:
        return lf.fit_path_arrays(problem.x, problem.y, l1_ratio=problem.l1_ratio, folds=problem.folds or None)
    options = {"penalty": 1 / len(problem.y), "l1_ratio": problem.l1_ratio, "standardize": False}
    if problem.frame is None:
        return lf.fit_arrays(problem.x, problem.y, **options)
    return lf.fit("y ~ .", problem.frame, **options)


def objectives(problem: Problem, params: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The mean loss plus the penalty, for each row of coefficients."""
    params = np.reshape(params, (-1, 1 + problem.x.shape[1]))[CHECKED]
    eta = problem.x @ params[:, 1:].T + params[:, 0]
    loss = np.mean(np.logaddexp(0, eta) - problem.y[:, None] * eta, axis=0)
    scaled = params[:, 1:] * (problem.x.std(axis=0) if problem.is_path else 1)
    size = problem.l1_ratio * np.abs(scaled) + (1 - problem.l1_ratio) * scaled**2 / 2
    return loss + penalties[CHECKED] * size.sum(axis=1)


def objective_gap(problem: Problem, fit: Any, params: np.ndarray) -> float:
    penalties = problem.penalties(fit)
    gaps = objectives(problem, params, penalties) / objectives(problem, np.asarray(fit.params), penalties) - 1
    assert gaps.min() > -1e-8, "the peer found a lower objective than ours"
    return float(gaps.max())


def script(name: str, problem: Problem, fit: Any, tolerance: float, multiples: tuple[int, ...] = (1,)) -> Timed:
    """A single fit may be reached by way of these `multiples` of its penalty."""
    arrays = {"y": problem.y, "penalties": problem.penalties(fit) * multiples}
    if problem.is_path:
        return run_script(name, arrays | {"x": problem.x}, problem.l1_ratio, problem.folds, tolerance)
    by_column = problem.x.tocsc()
    arrays |= {"rows": by_column.indices, "starts": by_column.indptr}
    seconds, params = run_script(name, arrays, problem.l1_ratio, problem.folds, tolerance)
    return Timed(seconds, params.reshape(len(multiples), -1)[-1])


glmnet = partial(script, "glmnet.R")
GLMNET = {"glmnet": Peer(glmnet, (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11))}
PATH_PEERS = GLMNET | {"adelie": Peer(partial(script, "adelie_path.py"), (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10))}
SPARSE_PEERS = GLMNET | {"liblinear": Peer(partial(script, "liblinear_fit.py"), (1e-2, 1e-3, 1e-4, 1e-5, 1e-6))}
# On factors glmnet is accurate several times sooner along a short path than from a cold start.
FACTOR_PEERS = {"glmnet": Peer(partial(glmnet, multiples=(300, 100, 30, 10, 3, 1)), (1e-7, 5e-8, 1e-8, 1e-9))}
contest = partial(Contest, fit=fit, error=objective_gap, bound=OBJECTIVE_GAP)

CONTESTS = {
    "lasso-tall": contest("Lasso path", "200,000 x 100", partial(dense, 200_000, 100, 30), peers=PATH_PEERS),
    "lasso-folds": contest("Lasso path, 10 folds", "50,000 x 50", partial(dense, 50_000, 50, 15, 10), peers=PATH_PEERS),
    "lasso-wide": contest("Lasso path, wide", "2,000 x 20,000", partial(dense, 2000, 20_000, 40), peers=PATH_PEERS),
    "lasso-words": contest("Lasso on words", "500,000 x 1,000,000", partial(words, 1.0), peers=SPARSE_PEERS),
    "ridge-words": contest("Ridge on words", "500,000 x 1,000,000", partial(words, 0.0), peers=SPARSE_PEERS),
    "ridge-factors": contest("Ridge on 12 factors", "2,000,000 rows", factors, peers=FACTOR_PEERS),
}
