"""Every kind of model that format 2 holds. `python tests/format2_kinds.py` adds the fixtures that are lacking.

A fixture is never rewritten: it stands for the files that users already have. Its expected figures are taken from the
fit before it is saved.
"""

import json
import pickle
import warnings

import logitfast as lf
import model_kinds
import numpy as np
import pandas as pd
from model_kinds import MODELS, NUMBERS
from scipy import sparse

FIXTURES = MODELS / "format2"
PICKLE = FIXTURES / "models.pickle"

FORMULAS = {
    "cloglog": ("y ~ x + g", {"link": "cloglog"}),
    "two-way": ("y ~ x + g", {"cluster": "site + g:h"}),
    "cluster-dummies": ("y ~ g + x", {"cluster": "g"}),
    "splines": ("y ~ ns(z, 3) + rcs(u, 4) + cut(x, [-9, 0, 9]) + C(g, Sum) + offset(w / 10)", {}),
    "column-types": ("y ~ I(single > 0.3) + I(time > '2020-01-10') + flag", {}),
    "counts": ("cbind(y, w) ~ x + g", {}),
    "separated-aliased": ("I(y & g != 'c') ~ 0 + scale(x) + g + I(2 * x)", {}),
    "many-levels": ("y ~ x + C(id)", {}),
    "slopes-by-level": ("y ~ x * C(id % 40)", {}),
    "absorbed": ("y ~ x + z | site + g:h", {"cluster": "site"}),
    "absorbed-separated": ("I(y & site != 7) ~ x | site + h + g", {"link": "probit"}),
    "absorbed-redundant": ("y ~ x | w + site + I(w + site)", {}),
    "absorbed-aliased": ("y ~ x + C(site > 11) | site", {}),
    "absorbed-corrected": ("y ~ x | site", {"bias_correction": True}),
    "conditional": ("y ~ x + g", {"strata": "site"}),
    "multinomial": ("g ~ x + h", {"family": "multinomial", "cluster": "site"}),
    "multinomial-separated": ("g ~ x + h", {"family": "multinomial", "where": "g != 'c' | h != 'q'"}),
    "ordinal": ("w ~ x + g", {"family": "ordinal", "link": "probit"}),
    "penalised": ("y ~ x + bs(z, df=4) + g * h", {"penalty": 0.01, "l1_ratio": 0.5, "unpenalized": ["x"]}),
    "penalised-multinomial": ("g ~ x + h", {"family": "multinomial", "penalty": 0.01}),
}
OTHERS = {
    "penalised-sparse": lambda table: lf.fit_arrays(sparse.csr_array(table[NUMBERS].fillna(0)), table.y, penalty=0.1),
    "path": lambda table: lf.fit_path("y ~ x + z + g", table, penalties=[0.1, 0.02, 0.001], folds=3),
    "groups": lambda table: lf.fit_groups("y ~ x", table.assign(y=table.y * (table.g != "b")), by=["g", "flag"]),
    "groups-ordinal": lambda table: lf.fit_groups("w ~ x", table, by="h", family="ordinal"),
    "groups-penalised": lambda table: lf.fit_groups("y ~ x + g", table, by="h", penalty=0.01, l1_ratio=1),
    "published": lambda _: lf.Model.from_params({"Intercept": -1, "log(u)": 0.5, "C(h, ref='p')[T.q]": 1}, "probit"),
}
KINDS = [*model_kinds.KINDS, *FORMULAS, *OTHERS]

ATTRIBUTES = [
    *["params", "bse", "pvalues", "llf", "llnull", "llr", "deviance", "aic", "df_resid"],
    *["nobs", "n_missing", "missing", "n_sets", "n_sets_dropped", "n_rows_dropped"],
    *["bias_correction", "penalty", "penalties", "l1_ratio", "standardize"],
]


def with_more_columns(table):
    time = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(table.site, unit="D")
    return table.assign(single=table.x.astype("float32"), time=time, flag=table.h == "p", id=table.index % 300)


def training_rows(kind):
    """A factor must have hundreds of levels before a covariance is stored by its root."""
    table = model_kinds.make_table(9000) if kind in ("many-levels", "slopes-by-level") else model_kinds.training_rows()
    return table if kind in model_kinds.KINDS else with_more_columns(table)


def new_rows(kind):
    return model_kinds.rows_for(kind.removeprefix("penalised-"), with_more_columns(model_kinds.new_rows()))


def fit_of(kind):
    table = training_rows(kind)
    with warnings.catch_warnings(action="ignore"):
        if kind in FORMULAS:
            formula, options = FORMULAS[kind]
            return lf.fit(formula, table, **options)
        return OTHERS[kind](table) if kind in OTHERS else model_kinds.fit_of(kind, table)


def figures(model, rows):
    """All that a model of any kind must give back. A table is its labels, and its values as floats."""
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    if hasattr(model, "cov_params"):
        found["covariance"] = model.cov_params().iloc[:8, :8]
        found["wald_tests"] = model.wald_tests()
    if hasattr(model, "predict"):
        found["predict"] = model.predict(rows, unseen="nan")
    if hasattr(model, "predict_interval"):
        found["predict_interval"] = model.predict_interval(rows, unseen="nan")
    if isinstance(model, lf.AbsorbedFit):
        found |= {f"effect of {name}": values for name, values in model.effects().items()}
    if isinstance(model, lf.FitPath):
        found["cv_table"] = model.cv_table()
        found["predict"] = model.best.predict(rows)
    if isinstance(model, lf.GroupFits):
        found["status"] = model.status().assign(reason=lambda status: status.reason.notna())
    return {name: labelled(value) for name, value in found.items()}


def labelled(value):
    labels = value.index if isinstance(value, pd.Series | pd.DataFrame) else ()
    return {"labels": list(map(str, labels)), "values": np.asarray(value, float).tolist()}


def add_fixtures():
    for kind in KINDS:
        path = FIXTURES / f"{kind}.json"
        if not path.exists():
            model = fit_of(kind)
            expected = {"class": type(model).__name__, "figures": figures(model, new_rows(kind))}
            model.save(path)
            path.with_suffix(".expected").write_text(json.dumps(expected) + "\n")
    if not PICKLE.exists():
        one_of_each_class = {type(model): (kind, model) for kind in reversed(KINDS) for model in [fit_of(kind)]}
        PICKLE.write_bytes(pickle.dumps(dict(one_of_each_class.values())))


if __name__ == "__main__":
    add_fixtures()
