"""scikit-learn, with no penalty and its input checks off."""

import numpy as np
import sklearn
from scipy import sparse
from sklearn import calibration, metrics
from sklearn.linear_model import LogisticRegression

from benches.adapters import Outcome, unscaled
from benches.data import Data

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)


def _fit(solver: str, tolerance: float, x, y, weights) -> LogisticRegression:
    return LogisticRegression(C=np.inf, solver=solver, tol=tolerance, max_iter=10_000).fit(x, y, weights)


def _joined(x: np.ndarray, rest):
    return x if rest is None else sparse.hstack([sparse.csr_matrix(x), rest], "csr") if x.size else rest


def newton(data: Data):
    x, y, weights = data.arrays()
    x, y = _joined(x, data.sparse()), y.astype(np.int8)

    def run(tolerance):
        model = _fit("newton-cholesky", tolerance, x, y, weights)
        return Outcome(np.r_[model.intercept_, model.coef_[0]])

    return run


def lbfgs(data: Data, dtype: type = float):
    """L-BFGS needs scaled columns. NumPy scales them, which is quicker than StandardScaler."""
    x, y, weights = data.arrays("C", dtype)
    rest, y = data.sparse(), y.astype(np.int8)

    def run(tolerance):
        centre = np.ones(len(x), dtype) @ x / len(x)
        z = x - centre
        scale = np.sqrt(np.einsum("ij,ij->j", z, z) / len(x))
        z *= 1 / scale
        if rest is not None:
            spread = np.sqrt(np.bincount(rest.indices, rest.data**2) / len(x))
            z = _joined(z, sparse.csr_matrix((rest.data / spread[rest.indices], rest.indices, rest.indptr)))
            centre, scale = np.r_[centre, 0 * spread], np.r_[scale, spread]
        model = _fit("lbfgs", tolerance, z, y, weights)
        return unscaled(model.intercept_, model.coef_[0].astype(float), centre, scale)

    return run


def method(data: Data, name: str):
    """From the rows to the result, as ours is, so prediction is part of each."""
    x, y, _ = data.arrays()
    y = y.astype(np.int8)
    model = _fit("newton-cholesky", 1.0, x[:100], y[:100], None)
    params = data.stored("reference")[0]
    model.intercept_, model.coef_ = params[:1], params[None, 1:]
    return {
        "predict": lambda: model.predict_proba(x),
        "classification": lambda: metrics.confusion_matrix(y, model.predict(x)),
        "auc": lambda: metrics.roc_auc_score(y, model.decision_function(x)),
        "roc": lambda: metrics.roc_curve(y, model.decision_function(x)),
        "calibration": lambda: calibration.calibration_curve(
            y, model.predict_proba(x)[:, 1], n_bins=10, strategy="quantile"
        ),
    }[name]
