"""The answer that every tool is held to: plain Newton in NumPy and SciPy, run until rounding stops it."""

import numpy as np
from scipy import linalg, special

from benches.data import Data
from benches.problems import GROUP_ROWS


def estimates(data: Data, truth: np.ndarray) -> np.ndarray:
    """Coefficients and standard errors, stacked; NaN where no finite estimate exists. `truth` is only a start."""
    problem = data.problem
    x, y, weights = data.arrays("F")
    if problem.grouped:
        groups = [slice(start, start + GROUP_ROWS) for start in range(0, len(y), GROUP_ROWS)]
        return np.stack([newton(x[rows], None, y[rows], 1.0, 0 * truth) for rows in groups], axis=1)

    weights = np.ones(len(y)) if weights is None else weights
    dummies, finite = data.sparse(), np.ones(len(truth), bool)
    if problem.levels:  # A level with no events diverges, and the other coefficients tend to the fit without its rows.
        eventless = dummies.T @ y == 0
        weights[dummies @ eventless > 0] = 0
        dummies, finite[-len(eventless) :] = dummies[:, ~eventless], ~eventless
    start = truth[finite] * (len(y) > 10_000)
    result = np.full((2, len(truth) + problem.aliased), np.nan)
    result[:, np.flatnonzero(finite)] = newton(x, dummies, y, weights, start, problem.firth)
    return result


def newton(x, sparse, y, weights, params, firth=False) -> np.ndarray:
    """Fit y on an intercept, the dense `x` and the `sparse` columns, if any. Firth's penalty is for dense data only."""
    centre = x.mean(axis=0)
    dense = np.ones((len(y), 1 + len(centre)), order="F")
    np.subtract(x, centre, out=dense[:, 1:])
    k = dense.shape[1]
    uncentre = np.eye(len(params))
    uncentre[0, 1:k] = -centre
    params = np.r_[params[0] + centre @ params[1:k], params[1:]]
    for _ in range(50):
        p = special.expit(dense @ params[:k] + (0 if sparse is None else sparse @ params[k:]))
        residual, root = weights * (y - p), np.sqrt(weights * p * (1 - p))[:, None]
        rooted = dense * root
        information = rooted.T @ rooted
        if firth:
            leverage = np.einsum("ij,ij->i", rooted @ np.linalg.inv(information), rooted)
            residual += leverage * (0.5 - p)
        score = residual @ dense
        if sparse is not None:
            rooted_sparse = sparse.multiply(root).tocsr()
            cross = rooted_sparse.T @ rooted
            information = np.block([[information, cross.T], [cross, (rooted_sparse.T @ rooted_sparse).toarray()]])
            score = np.r_[score, sparse.T @ residual]
        lower = np.linalg.cholesky(information)
        step = linalg.cho_solve((lower, True), score)
        params = params + step
        if score @ step < 1e-16:  # The step was under 1e-8 standard errors.
            spread = linalg.solve_triangular(lower, uncentre.T, lower=True)
            return np.array([uncentre @ params, np.linalg.norm(spread, axis=0)])
    raise ArithmeticError("the reference fit did not converge")


def error(expected: np.ndarray, params: np.ndarray, bse: np.ndarray | None) -> float:
    """The largest error of a coefficient or of its standard error, in standard errors."""
    finite = np.isfinite(expected[0])
    found = np.array([params] if bse is None else [params, bse])
    if found.shape[1:] != finite.shape or (np.isfinite(params) != finite).any():
        return float("inf")
    errors = np.abs(found[:, finite] - expected[: len(found), finite]) / expected[1, finite]
    return float("inf") if np.isnan(errors).any() else float(errors.max())
