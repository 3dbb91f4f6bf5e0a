"""Panels with two absorbed effects, and errors clustered by the first."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest

from benches.models.contest import Contest, Peer, Timed, names, run_script, slopes_error, timed

SCALES = np.array([1, 10, 0.1, 1, 100])
SLOPES = np.array([0.5, -0.3, 0.2, 0.1, -0.4]) / SCALES
FORMULA = f"y ~ {' + '.join(names(len(SCALES)))} | a + b"


def panel(rng: np.random.Generator, a: np.ndarray, b: np.ndarray) -> pd.DataFrame:
    """Rows at these levels of the two effects, with columns that go with the effects and with each other."""
    effects = 0.7 * rng.normal(size=a.max() + 1)[a] + 0.5 * rng.normal(size=b.max() + 1)[b]
    shared = 0.5 * rng.normal(size=len(a)) + 0.3 * effects
    x = (rng.normal(size=(len(a), len(SCALES))) + shared[:, None]) * SCALES
    y = rng.logistic(size=len(a)) < x @ SLOPES + effects
    return pd.DataFrame(x, columns=names(len(SCALES))).assign(y=y.astype(np.int64), a=a, b=b)


def two_way() -> pd.DataFrame:
    rng = np.random.default_rng(21)
    return panel(rng, rng.integers(100_000, size=2_000_000), rng.integers(1000, size=2_000_000))


def workers() -> pd.DataFrame:
    """Each year, 6% of the workers move to a firm at most ten places away on a ring."""
    rng = np.random.default_rng(22)
    people = 100_000
    years = 10
    firms = 5000
    moves = rng.random((people, years)) < 0.06
    jumps = moves * rng.integers(1, 11, moves.shape) * rng.choice([-1, 1], moves.shape)
    firm = (rng.integers(firms, size=(people, 1)) + jumps.cumsum(axis=1)) % firms
    return panel(rng, np.repeat(np.arange(people), years), firm.ravel())


def fit(data: pd.DataFrame) -> lf.Fit:
    return lf.fit(FORMULA, data, cluster="a")


def fereg(data: pd.DataFrame, *_: object) -> Timed:
    feglm = pytest.importorskip("fereg").feglm
    rounds = [timed(lambda: feglm(FORMULA, data=data, family="logit", vcov={"CRV1": "a"})) for _ in range(2)]
    return Timed(min(run.seconds for run in rounds), rounds[0].answer.coef().to_numpy())


def fixest(data: pd.DataFrame, *_: object) -> Timed:
    return run_script("fixest.R", {"y": data.y, "x": data[names(len(SCALES))], "a": data.a, "b": data.b})


def pyfixest(data: pd.DataFrame, *_: object) -> Timed:
    feglm = pytest.importorskip("pyfixest").feglm
    run = timed(lambda: feglm(FORMULA, data, "logit", vcov={"CRV1": "a"}))
    return Timed(run.seconds, run.answer.coef().to_numpy())


PEERS = {"fereg": Peer(fereg)}
# These two project on each effect in turn, which stalls when few workers move.
ALL_PEERS = PEERS | {"fixest": Peer(fixest), "pyfixest": Peer(pyfixest)}
CONTESTS = {
    "effects": Contest("Two absorbed effects", "2,000,000 x 5 + 101,000 levels", two_way, fit, ALL_PEERS, slopes_error),
    "workers": Contest("Workers in firms", "1,000,000 x 5 + 105,000 levels", workers, fit, PEERS, slopes_error),
}
