"""logitfast, in Python. Every fit includes reading its coefficients and standard errors."""

import os
import time
from statistics import median

import logitfast as lf
import pandas  # noqa: F401  logitfast imports it on first use, and imports count towards no tool's time or memory.

from benches.adapters import Outcome, clusters
from benches.data import Data


def _read(fit) -> Outcome:
    return Outcome(fit.params, fit.bse)


def _fit(data: Data, source, read=_read, **options):
    formula = data.formula
    if data.problem.weighted:
        options["freq_weights"] = "weight"
    return lambda: read(lf.fit(formula, source, **options))


def table(data: Data, form: str = "arrow", **options):
    """`form` names a method of `Data`."""
    return _fit(data, getattr(data, form)(), **options)


def sandwich(data: Data, **options):
    call = table(data, "clustered", **options)
    return lambda: call()._replace(bse=None)  # The reference has no sandwich to compare with.


def arrays(data: Data, order: str = "C", read=_read):
    x, y, _ = data.arrays(order, data.stored("x").dtype)
    x = data.sparse() if data.problem.sparse_columns else x
    return lambda: read(lf.fit_arrays(x, y))


def parquet(data: Data, copies: int = 1, **options):
    return _fit(data, data.files(copies), **options)


def dask(data: Data):
    return _fit(data, clusters.dask_frame(data))


def spark(data: Data):
    return _fit(data, clusters.spark_frame(data))


def _read_groups(fits):
    fits.coef_table()
    return lambda: Outcome([fit.params for fit in fits.values()], [fit.bse for fit in fits.values()])


def groups(data: Data, form: str = "arrow", read=_read_groups):
    formula, source = data.formula, getattr(data, form)()
    return lambda: read(lf.fit_groups(formula, source, by="group"))


def last_pass(data: Data, of: str, **options):
    """Another adapter's time less the passes before its last X'WX: what it would take if it knew the optimum."""
    grouped = data.problem.grouped
    call = globals()[of](data, read=lambda fit: ((_read_groups if grouped else _read)(fit), fit)[1], **options)
    calls = 30 if data.problem.rows <= 10_000 else 1

    def earlier(fit) -> float:
        if grouped:  # Each thread has its share of the groups.
            return len(fit) / os.cpu_count() * median(earlier_in(fit[key].trace) for key in list(fit)[::50])
        return earlier_in(fit.trace)

    def earlier_in(trace) -> float:
        return trace.seconds.iloc[: trace.index[trace.kind == "newton"][-1]].sum()

    def timed():
        start = time.perf_counter()
        fit = call()
        return time.perf_counter() - start, fit

    def run():
        seconds, fit = min((timed() for _ in range(calls)), key=lambda pair: pair[0])
        return Outcome(seconds=seconds - earlier(fit))

    return run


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
