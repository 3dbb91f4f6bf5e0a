"""Conditional logit on matched sets."""

from functools import partial

import logitfast as lf
import numpy as np
import pandas as pd

from benches.models.contest import Contest, Peer, Timed, names, run_script, slopes_error

NAMES = names(10)


def matched_sets(sets: int, size: int, events: int) -> pd.DataFrame:
    """Correlated columns on unlike scales, each with a level of its own in every set."""
    rng = np.random.default_rng(31)
    width = len(NAMES)
    x = rng.normal(size=(sets, size, width)) + 0.6 * rng.normal(size=(sets, size, 1))
    utility = x @ rng.normal(scale=0.3, size=width) + rng.gumbel(size=(sets, size))
    y = utility >= np.sort(utility, axis=1)[:, [-events]]
    x = (x + rng.normal(size=(sets, 1, width))) * np.logspace(-1, 2, width)
    table = pd.DataFrame(x.reshape(-1, width), columns=NAMES)
    return table.assign(y=y.ravel().astype(np.int64), set=np.repeat(np.arange(sets), size))


def fit(data: pd.DataFrame) -> lf.Fit:
    return lf.fit(f"y ~ {' + '.join(NAMES)}", data, strata="set")


def survival(data: pd.DataFrame, *_: object) -> Timed:
    return run_script("survival.R", {"x": data[NAMES], "y": data.y, "set": data.set})


def contest(title: str, sets: int, size: int, events: int) -> Contest:
    make = partial(matched_sets, sets, size, events)
    return Contest(title, f"{sets * size:,} x {len(NAMES)}", make, fit, {"survival": Peer(survival)}, slopes_error)


CONTESTS = {
    "matched": contest("Matched sets of 5, one event", 200_000, 5, 1),
    "matched-several": contest("Matched sets of 10, three events", 50_000, 10, 3),
}
