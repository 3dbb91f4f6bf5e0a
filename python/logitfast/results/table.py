"""A table of fits, as it goes into a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from ..analysis import tables
from ..errors import DataError, listing
from ..records.record import critical
from ..render import markup, summary
from ..render.side_by_side import Estimate, Source, Style, check_names, side_by_side
from .base import Fitted
from .wald import LimitMethod, WaldInference

if TYPE_CHECKING:
    import pandas as pd

Scale = Literal["odds_ratio", "coef"]
Column = WaldInference | Sequence[WaldInference]

_MAX_DIGITS = 15
"""A float64 holds no more."""


class Table:
    """The result of `lf.table`. It prints as text and shows in a notebook.

    Example:
        >>> print(lf.table({"Crude": crude, "Adjusted": adjusted}))  # doctest: +SKIP
    """

    __slots__ = ("_layout",)

    def __init__(self, layout: markup.Layout) -> None:
        self._layout = layout

    def __repr__(self) -> str:
        return markup.as_text(self._layout)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed.

        Returns:
            A frame of text, with rows such as "age", "race: black" and "n". The notes are in `attrs["notes"]`.

        Example:
            >>> table.to_frame().loc["race: black", "Adjusted"]  # doctest: +SKIP
        """
        layout = self._layout
        rows = [*layout.body, *layout.footer]
        labels = [row.label if row.heading is None else f"{row.heading}: {row.label}" for row in rows]
        frame = tables.frame([list(row.cells) for row in rows], labels, list(layout.header))
        frame.attrs["notes"] = list(layout.notes)
        return frame

    def to_markdown(self) -> str:
        """The table in Markdown, as GitHub and Pandoc read it.

        Returns:
            A pipe table, and a paragraph of notes.

        Example:
            >>> Path("table2.md").write_text(table.to_markdown(), encoding="utf-8")  # doctest: +SKIP
        """
        return markup.as_markdown(self._layout)

    def to_html(self) -> str:
        """The table in HTML, which needs no style sheet.

        Returns:
            One element, with the table and its notes.

        Example:
            >>> Path("table2.html").write_text(table.to_html(), encoding="utf-8")  # doctest: +SKIP
        """
        return markup.as_html(self._layout)

    def to_latex(self) -> str:
        """The table in LaTeX, which needs no package.

        Returns:
            A `tabular` and a paragraph of notes, to put in a `table` environment.

        Example:
            >>> Path("table2.tex").write_text(table.to_latex(), encoding="utf-8")  # doctest: +SKIP
        """
        return markup.as_latex(self._layout)


def table(
    fits: Mapping[Any, Column] | Column,
    *,
    scale: Scale | None = None,
    alpha: float = 0.05,
    p_values: bool = False,
    digits: int = 2,
    labels: Mapping[str, str] | None = None,
    terms: str | Sequence[str] | None = None,
    per: Mapping[str, float] | None = None,
    method: LimitMethod = "wald",
    data: Any = None,
) -> Table:
    """Fits side by side, with limits, a row for each reference level, and the number of observations.

    Args:
        fits: Each column's name with its fit, or with a list of fits that share the column. A bare fit or list gets
            numbered columns. A multinomial fit has a column for each outcome but the baseline.
        scale: "odds_ratio" leaves out intercepts, and "coef" does not. By default odds ratios, if every link is logit.
        alpha: One less the confidence of the limits.
        p_values: Whether each column is followed by its p-values.
        digits: The decimals shown. A cell has more where it would otherwise say nothing.
        labels: Other names for variables, such as `{"lwt": "Mother's weight"}`.
        terms: The variables to show. By default all.
        per: For odds ratios, the change in a number that its ratio is for, such as `{"age": 10}`.
        method: For odds ratios, "profile" gives profile limits and likelihood-ratio p-values.
        data: The rows of the fits, for "profile".

    Returns:
        A table with `to_frame`, `to_markdown`, `to_html` and `to_latex`.

    Raises:
        DataError: If a fit has no standard errors, two fits in one column have the same variable, or an option names
            a variable that no fit has.

    Example:
        >>> lf.table({"Crude": [by_age, by_race], "Adjusted": both}, per={"age": 10})  # doctest: +SKIP
    """
    critical(alpha)
    if not (isinstance(digits, int) and 0 <= digits <= _MAX_DIGITS):
        raise DataError(f"digits must be a whole number from 0 to {_MAX_DIGITS}, not {digits!r}")
    if not isinstance(labels, Mapping | None):
        raise DataError(f'labels must map variables to names, such as {{"lwt": "Weight"}}, not {labels!r:.200}')
    named = _named_columns(fits)
    records = [fit._record for _, column_fits in named for fit in column_fits]
    if scale is None:
        scale = "odds_ratio" if all(record.method.link == "logit" for record in records) else "coef"
    if scale not in get_args(Scale):
        raise DataError(f"scale must be one of {listing(get_args(Scale))}, not {scale!r}")
    if scale == "coef" and (per is not None or method != "wald" or data is not None):
        raise DataError("per=, method= and data= are for odds ratios, but this table shows coefficients")
    style = Style(
        odds=scale == "odds_ratio",
        limits=f"{100 * (1 - alpha):g}% {'profile-likelihood' if method == 'profile' else 'Wald'} limits",
        digits=digits,
        p_values=p_values,
        labels={name: str(label) for name, label in (labels or {}).items()},
        terms=[terms] if isinstance(terms, str) else terms,
        per=tables.numbers_by_name({} if per is None else per, "per", '{"age": 10}'),
    )
    check_names(records, style.terms or (), "terms")
    check_names(records, list(style.per), "per")

    def figures(fit: WaldInference) -> pd.DataFrame:
        if not style.odds:
            return fit.coef_table(alpha)[["coef", "lower", "upper", "p_value"]]
        variables = {atom.name for atom in fit._record.spec.atoms}
        changes = {name: change for name, change in style.per.items() if name in variables}
        return fit.odds_ratios(alpha, changes, method=method, data=data)[["odds_ratio", "lower", "upper", "p_value"]]

    columns: list[tuple[str, list[Source]]] = []
    for name, column_fits in named:
        by_outcome: dict[str, list[Source]] = {}
        for fit in column_fits:
            for suffix, source in _sources(fit, figures(fit)).items():
                by_outcome.setdefault(suffix, []).append(source)
        columns += [(name + suffix, sources) for suffix, sources in by_outcome.items()]
    return Table(side_by_side(columns, style))


def _named_columns(fits: Mapping[Any, Column] | Column) -> list[tuple[str, list[WaldInference]]]:
    if not isinstance(fits, Mapping):
        fits = {f"({number})": column for number, column in enumerate(_listed(fits), 1)}
    named = [(str(name), _listed(column)) for name, column in fits.items()]
    if not (named and all(column_fits for _, column_fits in named)):
        raise DataError('every column of a table needs a fit, as in lf.table({"Crude": [m1, m2], "Adjusted": m})')
    for name, column_fits in named:
        for fit in column_fits:
            if isinstance(fit, WaldInference):
                continue
            if isinstance(fit, Fitted):
                raise DataError(f"the fit in the column {name!r} has no standard errors to tabulate; use its params")
            raise DataError(f"the column {name!r} must hold results of lf.fit, not {type(fit).__name__}")
    return named


def _listed(fits: Any) -> list[Any]:
    return list(fits) if isinstance(fits, list | tuple) else [fits]


def _sources(fit: WaldInference, figures: pd.DataFrame) -> dict[str, Source]:
    """By what each adds to the name of its column, which is nothing except in a multinomial model."""
    record = fit._record
    estimates = dict(zip(figures.index, map(Estimate._make, figures.to_numpy().tolist()), strict=True))

    def joint_p_value(outcome: Any, names: Sequence[str]) -> float:
        return float(fit.wald_test(names if outcome is None else [(outcome, name) for name in names])["p_value"])

    if record.encoding.response is None:
        return {"": Source(record, summary.event_of(record), estimates, partial(joint_p_value, None))}
    assert record.spec.response is not None
    response = record.spec.response.name
    if record.spec.family == "ordinal":
        return {"": Source(record, f"higher {response}", estimates, partial(joint_p_value, None))}
    baseline, *others = record.response.values
    sources = {}
    for outcome in others:
        outcome_estimates = {name: estimate for (level, name), estimate in estimates.items() if level == outcome}
        sources[f": {outcome} vs {baseline}"] = Source(
            record, response, outcome_estimates, partial(joint_p_value, outcome)
        )
    return sources
