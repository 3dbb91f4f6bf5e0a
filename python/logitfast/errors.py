"""The exceptions and warnings that logitfast gives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

MAX_CHOICES = 20
"""How many of the valid names an error offers in place of an unknown one."""


class LogitfastError(Exception):
    """The base of every error that logitfast raises on purpose."""


class DataError(LogitfastError, ValueError):
    """The data, a file or an option cannot be used as given."""


class FormulaError(LogitfastError, ValueError):
    """A formula or an expression cannot be read."""


class SeparationError(LogitfastError):
    """The predictors split the outcomes completely, so no estimate exists."""


class ConvergenceError(LogitfastError):
    """The optimum was not reached to the promised accuracy."""


class UnknownColumnError(DataError, FormulaError):
    """A name is not in the data. Either the formula or the data may be at fault, so this is both."""


class TooLargeError(DataError, FormulaError, MemoryError):
    """The model needs more coefficients or more memory than is allowed."""


class NoInferenceError(DataError, AttributeError):
    """A fit was asked for what its kind lacks, such as standard errors. `hasattr` takes it as an absent attribute."""


class MissingExtraError(LogitfastError, ImportError):
    """An optional package is not installed."""


class AliasWarning(UserWarning):
    """Some columns are combinations of earlier ones, and have no coefficient."""


class SeparationWarning(UserWarning):
    """Some coefficients are infinite."""


class DataWarning(UserWarning):
    """The data was used as given, but looks like a mistake."""


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The items quoted and joined by commas, cut short after `limit`."""
    items = items if isinstance(items, Sequence) else list(items)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(repr, items[:limit])) + more


def out_of_memory(size: int) -> TooLargeError:
    return TooLargeError(f"out of memory when asking for {size / 1e6:,.0f} MB; use fewer coefficients")


def unknown_column(name: str, known: Sequence[str], where: str = "") -> UnknownColumnError:
    """The error for a column that is not among `known`, with the likeliest mend. `where` names a file."""
    import difflib

    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    mend = (
        f"did you mean {folded[close[0]]!r}?" if close else f"the columns are {listing(known, MAX_CHOICES) or 'none'}"
    )
    prefix, _, rest = name.partition(".")
    if rest in known and (prefix in ("i", "c") or prefix.startswith("ib")):
        mend = f"Stata's {name} is written {rest if prefix == 'c' else f'C({rest})'}"
    return UnknownColumnError(f"no column {name!r}{f' in {where}' if where else ''}; {mend}")
