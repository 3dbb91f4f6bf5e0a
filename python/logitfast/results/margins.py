"""The part of a result that averages predictions over rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import analysis
from .base import B, Fitted

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.risks import Pairs, Scale
    from ..analysis.selection import Unseen, Where


class Margins(Fitted[B]):
    """Adjusted risks, comparisons and marginal effects. None needs the response.

    Those of a penalised fit have only their first column, the estimate.
    """

    __slots__ = ()

    def _for_averages(self, data: Any) -> B:
        """The record that averages over `data` are taken from."""
        return self._record

    def adjusted(
        self,
        data: Any,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        where: Where = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """The mean predicted probability, with some variables set to the same value in every row.

        Args:
            data: The rows to average over.
            at: A value, or a list of values, for each variable that is set. Every combination gets a row.
            by: One or more columns whose values make subgroups. They need not be in the model.
            alpha: One less the confidence of the limits.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `probability`, `std_err`, `lower` and `upper`, by subgroup and then by combination. The limits are set on
            the logit of the mean. What the data cannot identify is NaN.

        Raises:
            DataError: If `at` names an unknown variable or level, or it is unclear which rows are meant.

        Example:
            >>> fit.adjusted(births, at={"smoke": [0, 1]}, by="race")  # doctest: +SKIP
        """
        selection = analysis.averaging.rows_to_average(where, unseen, by)
        return analysis.risks.adjusted(self._for_averages(data), data, self._settings, selection, at, alpha)

    def compare(
        self,
        data: Any,
        variable: str,
        values: Sequence[Any] | None = None,
        scale: Scale = "difference",
        pairs: Pairs = "baseline",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        where: Where = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """Risk differences, risk ratios or odds ratios between the values of one variable.

        Args:
            data: The rows to average over.
            variable: The column that is given each value in turn.
            values: Those to compare. By default a factor's levels, baseline first, or 0 and 1.
            scale: "difference" and "ratio" compare adjusted risks. "odds_ratio" is the exponential of the mean change
                in the log odds.
            pairs: "baseline" sets each value against the first, and "all" against every earlier one.
            at: Values for other variables, as for `adjusted`.
            by: One or more columns whose values make subgroups.
            alpha: One less the confidence of the limits.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `estimate`, `std_err`, `p_value`, `lower` and `upper`, by subgroup, combination of `at` and pair. Ratios
            are tested on the log scale. What the data cannot identify is NaN.

        Raises:
            DataError: If a number has no `values`, a variable or level is unknown, or odds ratios are asked of
                another link than the logit.

        Example:
            >>> fit.compare(births, "smoke", scale="ratio")  # doctest: +SKIP
        """
        selection = analysis.averaging.rows_to_average(where, unseen, by)
        return analysis.risks.compare(
            self._for_averages(data),
            data,
            self._settings,
            selection,
            variable,
            values=values,
            scale=scale,
            pairs=pairs,
            at=at,
            alpha=alpha,
        )

    def marginal_effects(
        self,
        data: Any,
        variables: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        where: Where = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """The average change in probability per unit of each number, and from each baseline to each other level.

        A variable moves in every role that it has. One that held only 0 and 1 in the fit gets the change from 0 to 1.

        Args:
            data: The rows to average over.
            variables: The columns whose effects are wanted. By default all that the terms read.
            at: Values that every row is given first, as for `adjusted`.
            by: One or more columns whose values make subgroups.
            alpha: One less the confidence of the limits.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `effect`, `std_err`, `p_value`, `lower` and `upper`. A variable that enters by steps, or whose effect the
            data cannot identify, has NaN and a note under the table.

        Raises:
            DataError: If a variable or level is unknown, or it is unclear which rows are meant.

        Example:
            >>> fit.marginal_effects(births, "age", at={"age": [20, 30, 40]})  # doctest: +SKIP
        """
        selection = analysis.averaging.rows_to_average(where, unseen, by)
        record = self._for_averages(data)
        return analysis.effects.marginal_effects(record, data, self._settings, selection, variables, at, alpha)
