"""polars-ds: L-BFGS, so its columns are scaled first."""

import numpy as np
import polars as pl
import polars_ds

from benches.adapters import unscaled
from benches.data import Data


def frame(data: Data, shuffled: bool = False):
    table, names = pl.from_arrow(data.shuffled() if shuffled else data.arrow()), data.numeric_names
    if data.problem.grouped and not shuffled:
        table = table.set_sorted("group")

    def run(tolerance):
        centre, scale = (np.array(table.select(moment(*names)).row(0)) for moment in (pl.mean, _std))
        scaled = table.lazy().with_columns((pl.col(n) - c) / s for n, c, s in zip(names, centre, scale, strict=True))
        fit = polars_ds.logistic_reg(*names, target="y", tol=tolerance, max_iter=10_000, null_policy="ignore")
        fit = fit.alias("params")
        query = (
            scaled.group_by("group", maintain_order=not shuffled).agg(fit)
            if data.problem.grouped
            else scaled.select(fit)
        )
        result = query.collect()

        def outcome():
            found = np.array((result.sort("group") if shuffled else result)["params"].to_list()).squeeze()
            return unscaled(found[..., -1:], found[..., :-1], centre, scale)

        return outcome

    return run


def _std(*names: str) -> pl.Expr:
    return pl.col(names).std()
