"""The kinds of binary fit that tests/models/format1 holds, as version 0.1.0 saved them."""

import warnings
from pathlib import Path

import logitfast as lf
import numpy as np
import pandas as pd
from conftest import make_table
from scipy import sparse

MODELS = Path(__file__).parent / "models"
NUMBERS = ["x", "z", "u"]
FORMULAS = {
    "plain": ("y ~ x + z", {}),
    "transforms": ("y ~ C(g, ref='b') * center(x) + h + poly(z, 2) + bs(u, df=4) + I(scale(w) > 0) + C(w):x", {}),
    "labels": ("h ~ . - site", {"event": "p", "where": "w < 3"}),
    "weights": ("y ~ x + g", {"freq_weights": "w"}),
    "sampled": ("y ~ x + g", {"sampling_weights": "u"}),
    "trials": ("y ~ x + g", {"trials": "w + 1"}),
    "offset": ("y ~ 0 + x", {"offset": "log(u)"}),
    "probit": ("y ~ x + g", {"link": "probit"}),
    "firth": ("y ~ x + g", {"firth": True}),
    "robust": ("y ~ x + g", {"cov_type": "HC3"}),
    "clustered": ("y ~ x + g", {"cluster": "site"}),
    "aliased": ("y ~ x + I(2 * x) + z", {}),
    "empty-cell": ("y ~ g * h", {"where": "g != 'c' | h != 'q'"}),
    "separated": ("I(y & g != 'c') ~ x + g", {}),
    "ill-conditioned": ("y ~ I(x + 1e9) * z + I(z + u / 1e5)", {}),
}
KINDS = [*FORMULAS, "arrays", "sparse", "group"]


def fit_of(kind, table):
    with warnings.catch_warnings(action="ignore"):
        if kind == "group":
            return lf.fit_groups("y ~ scale(x) + g", table[(table.g != "b") | (table.h == "p")], by="h")["q"]
        if kind in FORMULAS:
            return lf.fit(FORMULAS[kind][0], table, **FORMULAS[kind][1])
        return lf.fit_arrays(rows_for(kind, table), table.y, freq_weights=table.w)


def rows_for(kind, table):
    return {"arrays": table[NUMBERS].to_numpy(), "sparse": sparse.csr_array(table[NUMBERS])}.get(kind, table)


def training_rows():
    table = make_table(300)
    return table.assign(x=table.x.mask(table.index == 3))


def new_rows():
    return pd.read_csv(MODELS / "rows.csv")


def figures(fit, rows):
    """What a model must give back, as lists of floats."""
    totals = ["llf", "llnull", "llr", "llr_pvalue", "deviance", "aic", "bic", "nobs", "n_missing", "df_resid"]
    values = {
        "coef_table": fit.coef_table(),
        "cov_params": fit.cov_params(),
        "totals": [getattr(fit, name) for name in totals],
        "pseudo_r2": fit.pseudo_r2,
        "wald_tests": fit.wald_tests(),
        "predict": fit.predict(rows, unseen="nan"),
        "predict_interval": fit.predict_interval(rows, unseen="nan"),
    }
    return {name: np.asarray(value, float).tolist() for name, value in values.items()}
