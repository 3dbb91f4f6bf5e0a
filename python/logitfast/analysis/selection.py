"""Which rows a method of a model uses, and how its result says so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..errors import DataError, FormulaError
from ..formula.expression import parse_expression
from ..formula.tree import Atom

if TYPE_CHECKING:
    import pandas as pd

Where: TypeAlias = "str | Literal[True] | np.ndarray | pd.Series | None"
"""An expression, True for all rows, or None for the default. After `fit_arrays` it may be a mask."""

Unseen = Literal["error", "drop"]

Result = TypeVar("Result", "pd.DataFrame", "pd.Series")


class Selection(NamedTuple):
    """The rows that the user asked for, and what is read of them."""

    where: Where = None
    unseen: Unseen = "error"
    by: tuple[str, ...] = ()
    """The columns that make subgroups."""
    outcomes: bool = True
    """Whether the response and the weights are needed."""

    @property
    def drops_unseen(self) -> bool:
        if self.unseen not in ("error", "drop"):
            raise DataError(f'unseen must be "error" or "drop", not {self.unseen!r}')
        return self.unseen == "drop"

    @property
    def mask(self) -> Any:
        """`where`, if it gives a value for each row."""
        return self.where if np.ndim(self.where) == 1 else None  # type: ignore[arg-type]

    def condition(self, arrays: bool) -> Atom | None:
        """The expression that `where` gives, if any. A mask, which needs a fit from `arrays`, reads as a column."""
        if self.where is None or self.where is True:
            return None
        if arrays and self.mask is not None:
            return Atom.column("(where)")
        if not isinstance(self.where, str):
            raise DataError(f'where must be an expression such as "month > 9", or True, not {self.where!r:.80}')
        atom = parse_expression(self.where)
        if atom.node.is_stateful() or atom.node.op == "C":
            raise FormulaError(f"where={self.where!r} cannot use C, or a transform that is learnt from the data")
        return atom


class RowCount(NamedTuple):
    used: int
    unseen: int = 0
    """The rows that `unseen="drop"` left out."""

    def __str__(self) -> str:
        text = f"{self.used:,} rows used"
        if self.unseen:
            text += f"; {self.unseen:,} with unseen levels left out"
        return text


def annotated(result: Result, count: RowCount, notes: Sequence[str] = ()) -> Result:
    """The result with `n_rows`, `n_unseen` and `notes` in its `attrs`. If rows were dropped or there are notes, it
    shows them too."""
    if notes or count.unseen:
        from .noted import with_footnotes

        result = with_footnotes(result, [*notes, f"{count}."])
    result.attrs.update(n_rows=count.used, n_unseen=count.unseen, notes=list(notes))
    return result
