"""Multinomial and ordinal models."""

from functools import partial

import logitfast as lf
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benches.models.contest import Contest, Peer, Timed, names, run_script, slopes_error, timed

ROWS = 500_000
NAMES = names(20)


def table(family: str, classes: int) -> pd.DataFrame:
    """Correlated, uncentred columns on unlike scales."""
    rng = np.random.default_rng(41)
    width = len(NAMES)
    z = 0.8 * rng.normal(size=(ROWS, width)) + 0.6 * rng.normal(size=(ROWS, 1))
    eta = z @ rng.normal(size=(width, classes)) / np.sqrt(width) + 0.5 * rng.normal(size=classes)
    if family == "multinomial":
        y = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    else:
        y = pd.qcut(eta[:, 0] + rng.logistic(size=ROWS), classes, labels=False)
    x = z * 10 ** rng.uniform(-1, 2, width) + rng.normal(size=width)
    return pd.DataFrame(x, columns=NAMES).assign(y=y)


def fit(family: str, data: pd.DataFrame) -> lf.Fit:
    fitted = lf.fit(f"y ~ {' + '.join(NAMES)}", data, family=family)
    assert fitted.bse.notna().all()
    return fitted


def scikit_learn(solver: str, data: pd.DataFrame, _: object, tolerance: float) -> Timed:
    """It gets standardised columns for nothing, and gives no standard errors."""
    scale = data[NAMES].std().to_numpy()
    x = np.ascontiguousarray((data[NAMES] - data[NAMES].mean()) / scale)
    model = LogisticRegression(C=np.inf, solver=solver, tol=tolerance, max_iter=5000)
    seconds, _ = timed(lambda: model.fit(x, data.y))
    return Timed(seconds, ((model.coef_[1:] - model.coef_[0]) / scale).ravel())


def rms(data: pd.DataFrame, *_: object) -> Timed:
    return run_script("rms.R", {"x": data[NAMES], "y": data.y})


def contest(family: str, classes: int, peers: dict[str, Peer]) -> Contest:
    title = f"{family.capitalize()}, {classes} outcomes"
    make = partial(table, family, classes)
    return Contest(title, f"{ROWS:,} x {len(NAMES)}", make, partial(fit, family), peers, slopes_error)


SCIKIT_LEARN = {
    "sklearn-lbfgs": Peer(partial(scikit_learn, "lbfgs"), (1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 1e-8)),
    "sklearn-newton": Peer(partial(scikit_learn, "newton-cholesky"), (1e-2, 1e-3, 1e-4, 1e-6)),
}
CONTESTS = {
    "multinomial": contest("multinomial", 6, SCIKIT_LEARN),
    "ordinal": contest("ordinal", 5, {"rms": Peer(rms)}),
}
