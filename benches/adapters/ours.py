"""logitfast, in Python. Every fit includes reading its coefficients and standard errors."""

from itertools import count

import logitfast as lf
import pandas  # noqa: F401  logitfast imports it on first use, and imports count towards no tool's time or memory.

from benches.adapters import Outcome, clusters
from benches.data import Data


def _read(fit) -> Outcome:
    return Outcome(fit.params, fit.bse)


def _fit(data: Data, source, **options):
    formula = data.formula
    if data.problem.weighted:
        options["freq_weights"] = "weight"
    return lambda: _read(lf.fit(formula, source, **options))


def table(data: Data, form: str = "arrow", **options):
    """`form` names a method of `Data`."""
    return _fit(data, getattr(data, form)(), **options)


def new_formula(data: Data):
    """Each call spaces the formula in a new way, so that nothing is remembered from the calls before."""
    frame = data.pandas()
    formula = data.formula
    blanks = str.maketrans("01", " \t")
    formulas = (formula + f"{number:b}".translate(blanks) for number in count())
    return lambda: _read(lf.fit(next(formulas), frame))


def sandwich(data: Data, **options):
    call = table(data, "clustered", **options)
    return lambda: call()._replace(bse=None)  # The reference has no sandwich to compare with.


def arrays(data: Data, order: str = "C"):
    x, y, _ = data.arrays(order, data.stored("x").dtype)
    x = data.sparse() if data.problem.sparse_columns else x
    return lambda: _read(lf.fit_arrays(x, y))


def parquet(data: Data, copies: int = 1, **options):
    return _fit(data, data.files(copies), **options)


def dask(data: Data):
    return _fit(data, clusters.dask_frame(data))


def spark(data: Data):
    return _fit(data, clusters.spark_frame(data))


def _read_groups(fits):
    fits.coef_table()
    return lambda: Outcome([fit.params for fit in fits.values()], [fit.bse for fit in fits.values()])


def groups(data: Data, form: str = "arrow"):
    formula, source = data.formula, getattr(data, form)()
    return lambda: _read_groups(lf.fit_groups(formula, source, by="group"))


def method(data: Data, name: str):
    rows = data.arrow()
    fit = lf.fit(data.formula, rows)
    arguments = {
        "wald_tests": lambda: (),
        "vif": lambda: (),
        "contrast": lambda: ({"x1": 1, "x2": -1},),
        "lr_test": lambda: (lf.fit("y ~ x1 + x2", rows),),
        "report": lambda: (rows, data.folder / "report.html"),
    }.get(name, lambda: (rows,))()
    return lambda: getattr(fit, name)(*arguments)
