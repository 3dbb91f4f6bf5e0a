"""Data with more than two outcomes."""

import warnings

import logitfast as lf
import numpy as np
import pandas as pd
from conftest import make_table

FAMILIES = ["multinomial", "ordinal"]
MODES = np.array(["bike", "bus", "car", "walk", "wheel"])


def make_outcomes(rows, seed=0, levels=4):
    """`make_table` with a standardised z, an ordered outcome y from zero, and the same as the text `mode`."""
    table = make_table(rows, seed)
    table["z"] = (table.z - 50) / 10
    noise = np.random.default_rng([seed, 1]).logistic(size=rows)
    latent = 0.6 * table.x - 0.3 * table.z + 0.5 * (table.g == "b") + noise
    y = pd.qcut(latent, levels, labels=False)
    return table.assign(y=y, mode=MODES[y])


def design(table):
    """The columns of `x + z + g`."""
    dummies = pd.get_dummies(table.g, drop_first=True, dtype=float)
    return pd.concat([table[[]].assign(Intercept=1.0), table[["x", "z"]], dummies], axis=1)


def quiet_fit(formula, data, **options):
    with warnings.catch_warnings(action="ignore"):
        return lf.fit(formula, data, **options)
