"""Which label of the response is the event, or whether it counts successes or gives their share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, listing
from ..formula.lowering import Expr, binary, choice, folded, number, unary
from ..sources.labels import Label, native, tagged
from ..sources.source import Source
from .layout import Layout

MAX_LABELS = 32

_MEANINGS: dict[Label, bool] = {
    **dict.fromkeys([1, "1", "yes", "y", "true", "t", "success"], True),
    **dict.fromkeys([0, -1, "0", "-1", "no", "n", "false", "f", "failure"], False),
}


class Outcomes(NamedTuple):
    """The response's two labels, as the column held them."""

    event: Any
    other: Any


COUNTS = Outcomes("success", "failure")
SHARES = Outcomes("share of successes", "share of failures")
NO_EVENT = Outcomes(None, None)
"""Of a multinomial or ordinal model, whose encoding has the levels."""

_COUNT_TOLERANCE = 1e-3
"""How far a share times its trials may be from a whole number, as in R's binomial family."""
_ROUNDING = 1e-9
"""How far a count may be from a whole number, as in the core."""
_MIN_AMBIGUOUS = 2**53
"""From here on a float64 stands for several whole numbers, so labels are compared as integers."""
_FRACTION = 1
_ABOVE_ONE = 2


def count_classes(layout: Layout) -> Expr:
    """For a scan of a response with trials: whether each value is 0 or 1, between the two, or above one."""
    assert layout.spec.response is not None
    y = layout.lowering.numbers(layout.spec.response.source)
    inside = binary("less", unary("abs", binary("subtract", y, number(0.5))), number(0.5 - _ROUNDING))
    return binary("add", inside, binary("multiply", binary("greater", y, number(1 + _ROUNDING)), number(_ABOVE_ONE)))


def counts_or_shares(layout: Layout, classes: Sequence[Label]) -> tuple[Outcomes, tuple[Label, ...]]:
    """A response with trials gives shares if none of its values is above one, and it has fractions or divides."""
    assert layout.spec.response is not None
    node = layout.spec.response.source
    trials = layout.roles["trials"].node
    has_failures = trials.op == "add" and trials.args[0] == node
    if has_failures or _ABOVE_ONE in classes or not (_FRACTION in classes or node.op == "divide"):
        return COUNTS, ()
    return SHARES, (SHARES.event,)


def split_counts(y: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The response and the options of a fit from arrays, whose `y` may have columns of successes and of failures."""
    if getattr(y, "shape", ())[1:] != (2,):
        return y, dict(given)
    if "trials" in given:
        raise DataError("y has columns of successes and of failures, so trials= cannot be given too")
    try:
        counts = y.astype(np.float64) if hasattr(y, "iloc") else np.ma.filled(np.ma.asarray(y, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"the two columns of y must count successes and failures ({error})") from None
    columns = getattr(counts, "iloc", counts)  # pandas objects keep their index, which must match the others'
    return columns[:, 0], {**given, "trials": columns[:, 0] + columns[:, 1]}


def _meaning(label: Label) -> bool | None:
    return _MEANINGS.get(label.strip().casefold() if isinstance(label, str) else label)


def _meanings(labels: Sequence[Label]) -> list[bool] | None:
    """What each label says, if they are all everyday words for yes and no."""
    meanings = [meaning for meaning in map(_meaning, labels) if meaning is not None]
    minus_and_zero = {0, -1} <= set(labels) or {"0", "-1"} <= set(labels)
    return meanings if len(meanings) == len(labels) and not minus_and_zero else None


def choose(layout: Layout, source: Source, labels: list[Label], event: Any) -> tuple[Outcomes, tuple[Label, ...]]:
    """The outcomes of a fit whose response has these `labels`, and those of them that are the event."""
    if event is None and (everyday := _everyday(layout, tuple(labels))):
        return everyday
    assert layout.spec.response is not None
    name = layout.spec.response.name
    node = layout.spec.response.source
    kind = layout.lowering.kind(node)
    meanings = _meanings(labels)
    if len(labels) == 1 or (meanings and len(set(meanings)) == 1):
        raise DataError(f"the response {name!r} has only one outcome, {native(labels[0], kind)!r}, in the rows used")
    if meanings is None and len(labels) > 2:
        numeric = "if it counts successes, give trials=; otherwise write" if kind == "number" else "write"
        held = listing(labels[:5]) + (" and more" if len(labels) > 5 else "")
        raise DataError(
            f"the response {name!r} must have two outcomes, but holds {held}; {numeric} a comparison "
            f"such as I({name} {'>' if kind == 'number' else '=='} {labels[0]!r}). To model them all, give "
            "family='multinomial', or family='ordinal' if they have an order"
        )
    ranked = node.op == "column" and layout.types[node.value].ordered
    if event is not None:
        single = np.isscalar(event)
        names = [layout.lowering.level_name(node, label) for label in labels]
        found = [k for k, x in enumerate(labels) if (single and x == event) or names[k] == str(event)]
        if meanings and not found and single and _meaning(event) in meanings:
            found = [meanings.index(bool(_meaning(event)))]
        if not found:
            raise DataError(f"event={event!r} is not a label of {name!r}, which holds {listing(labels)}")
        flags = [meaning == meanings[found[0]] for meaning in meanings] if meanings else [found[0] == 0, found[0] == 1]
    elif ranked:
        flags = [label == source.order(node.value).rank(name, labels)[1] for label in labels]
    else:
        counts = ", or give trials= if it counts successes" if kind == "number" else ""
        raise DataError(
            f"the response {name!r} holds {labels[0]!r} and {labels[1]!r}; say which is the event, "
            f"as in event={labels[1]!r}{counts}"
        )
    return _split(labels, flags, kind)


@lru_cache(maxsize=64)
def _everyday(layout: Layout, labels: tuple[Label, ...]) -> tuple[Outcomes, tuple[Label, ...]] | None:
    """The choice that the labels make by themselves, if some say yes and the rest say no."""
    assert layout.spec.response is not None
    meanings = _meanings(labels) or []
    return _split(labels, meanings, layout.lowering.kind(layout.spec.response.source)) if len({*meanings}) > 1 else None


def _split(labels: Sequence[Label], flags: Sequence[bool], kind: str) -> tuple[Outcomes, tuple[Label, ...]]:
    shown = [labels[flags.index(flag)] for flag in (True, False)]
    outcomes = Outcomes(*(bool(label) if kind == "boolean" else label for label in shown))
    return outcomes, tuple(label for label, flag in zip(labels, flags, strict=True) if flag)


def recognise(name: str, outcomes: Outcomes, labels: list[Label]) -> tuple[Label, ...]:
    """Which of the `labels` of other data are the event of a fit."""
    if outcomes == SHARES:
        return (SHARES.event,)
    everyday = _meanings(list(outcomes)) is not None
    for label in labels:
        if label not in outcomes and not (everyday and _meanings([*labels]) is not None):
            raise DataError(
                f"the response {name!r} holds {listing(labels)}, but the fit knows only {listing(outcomes)}"
            )
    return tuple(x for x in labels if (_meaning(x) == _meaning(outcomes.event) if everyday else x == outcomes.event))


def successes(layout: Layout, labels: Sequence[Label], events: Sequence[Label]) -> Expr:
    """The response as the core reads it: counts, or else one where it is among `events` and zero elsewhere."""
    assert layout.spec.response is not None
    node = layout.spec.response.source
    if "trials" in layout.roles and SHARES.event in events:
        count = binary("multiply", layout.lowering.numbers(node), layout.lowering.numbers(layout.roles["trials"].node))
        nearest = unary("truncate", binary("add", count, number(0.5)))
        is_near = binary("less_equal", unary("abs", binary("subtract", count, nearest)), number(_COUNT_TOLERANCE))
        return choice(is_near, nearest, count)
    if "trials" in layout.roles or (list(events) == [1] and set(labels) <= {0, 1}):
        return layout.lowering.numbers(node)
    values = layout.lowering.values(node)
    tests = [
        {"compare": ("equal", values["column"], tagged(label))}
        if "column" in values and (isinstance(label, str) or abs(label) >= _MIN_AMBIGUOUS)
        else binary("equal", values, number(float(label)))
        for label in events
    ]
    return folded("or", tests) if tests else number(0)
