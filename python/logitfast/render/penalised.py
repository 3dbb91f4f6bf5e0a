"""Summaries of penalised fits and paths: the penalty, and what it selected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ..formula.spec import term_name
from ..records.penalised import PathRecord, PenalisedRecord
from ..text import shortened
from .figures import figure, fixed
from .page import Summary, Table, composed
from .summary import row_facts, title

_MAX_COEFFICIENTS = 50
_MAX_NAMES = 12
_MAX_PENALTIES = 12
"""How many of each a summary lists."""
_MAX_NAME_WIDTH = 40


def penalty_name(path: PathRecord) -> str:
    if path.l1_ratio == 0:
        return "ridge"
    if path.l1_ratio == 1:
        return "lasso"
    return f"elastic net with l1_ratio {path.l1_ratio:g}"


def described(path: PathRecord) -> str:
    columns = "standardised columns" if path.standardize else "the columns as they are"
    return f"{penalty_name(path)}, on {columns}"


def _listed(names: Sequence[str], total: int) -> str:
    """The first few of `total` names."""
    shown = [shortened(name, _MAX_NAME_WIDTH) for name in names[:_MAX_NAMES]]
    text = ", ".join(shown)
    if total > len(shown):
        text += f" and {total - len(shown):,} more"
    return text


def _facts(record: PenalisedRecord, penalty: str) -> list[tuple[str, str]]:
    free = sorted(record.spec.free or ())
    found = [*row_facts(record), ("Penalty", penalty)]
    if free:
        found.append(("Unpenalized", _listed(free, len(free))))
    return found


def _left_out(path: PathRecord) -> str:
    """The terms, or the columns of a wide matrix, that have only zeros at the path's first penalty."""
    encoding = path.encoding
    is_zero = np.ones(path.size, bool)
    is_zero[path.selected(0)] = False
    is_zero[path.intercepts] = False
    is_zero = np.asarray(is_zero.reshape(-1, len(encoding.names)).all(axis=0))  # for every outcome
    if encoding.spec.is_wide:
        positions = np.flatnonzero(is_zero)
        return _listed([encoding.names[k] for k in positions[:_MAX_NAMES]], len(positions))
    terms = zip(encoding.spec.terms, encoding.spans, strict=True)
    names = [term_name(term) for term, span in terms if is_zero[span.start : span.stop].all()]
    return _listed(names, len(names))


def coefficient_table(path: PathRecord, fits: Mapping[str, int]) -> tuple[Table, list[str]]:
    """The coefficients that are not zero in some of the fits, by heading, with a remark if only the largest are."""
    values = np.array([path.solutions.dense(index, path.size) for index in fits.values()])
    sizes = np.abs(values).max(axis=0)
    sizes[path.intercepts] = 0
    selected = np.flatnonzero(sizes)
    remarks = []
    if len(selected) > _MAX_COEFFICIENTS:
        remarks.append(f"The {_MAX_COEFFICIENTS} largest of {len(selected):,} selected coefficients are shown.")
        selected = selected[np.argsort(-sizes[selected], kind="stable")[:_MAX_COEFFICIENTS]]
    shown = sorted([*path.intercepts, *selected.tolist()])
    rows = [[path.encoding.coefficients.names[k], *map(figure, values[:, k])] for k in shown]
    return Table(["Term", *fits], rows), remarks


def summarise_fit(record: PenalisedRecord) -> Summary:
    path = record.path
    table, remarks = coefficient_table(path, {"coef": 0})
    below = [
        ("Selected", f"{path.counts[0]:,} of {path.size - len(path.intercepts):,} coefficients"),
        ("Left out", _left_out(path)),
        ("Log-likelihood", fixed(record.scaled("log_likelihood", "binomial"), 3)),
        ("Deviance", fixed(record.deviance, 3)),
    ]
    above = _facts(record, f"{record.penalty:.4g} ({described(path)})")
    remarks.append("The coefficients are shrunk towards zero, so they have no standard errors or tests.")
    return composed(title(record), above, [table], [fact for fact in below if fact[1]], remarks)


def _penalty_table(path: PathRecord, chosen: Mapping[str, int]) -> Table:
    """Evenly spaced fits, and the chosen ones."""
    spaced = np.linspace(0, len(path) - 1, min(len(path), _MAX_PENALTIES)).round().astype(int)
    header = ["Fit", "penalty", "nonzero", "deviance"]
    validation = path.validation
    if validation is not None:
        header += ["held-out mean", "std err"]
    deviances = path.solutions.deviances
    rows = []
    for index in sorted({*spaced.tolist(), *chosen.values()}):
        name = " ".join([str(index), *(name for name, chosen_index in chosen.items() if chosen_index == index)])
        row = [name, figure(path.solutions.penalties[index]), f"{path.counts[index]:,}", fixed(deviances[index])]
        if validation is not None:
            row += [figure(validation.deviance[index], 5), figure(validation.std_err[index], 2)]
        rows.append(row)
    return Table(header, rows)


def summarise_path(path: PathRecord) -> Summary:
    first = path.at(0)
    penalties = path.solutions.penalties
    above = _facts(first, f"{len(path)} from {penalties.max():.4g} to {penalties.min():.4g} ({described(path)})")
    validation = path.validation
    if validation is None:
        chosen = {}
        fits = {f"fit {penalties.argmin()}": int(penalties.argmin())}
    else:
        drawn = "as given" if validation.seed is None else f"drawn with seed {validation.seed}"
        above.append(("Folds", f"{validation.folds:,}, {drawn}"))
        chosen = {"best": path.best, "one_se": path.one_se}
        fits = chosen
    table, remarks = coefficient_table(path, fits)
    return composed(title(first), above, [_penalty_table(path, chosen), table], [], remarks)
