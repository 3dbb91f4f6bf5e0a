"""Scanned rows as matched sets, and the wording of what can be wrong with those."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .. import _core
from ..errors import DataError, LogitfastError, TooLargeError
from ..formula.spec import Spec

if TYPE_CHECKING:
    from ..sources.source import Rows, Source
    from .layout import Layout


@contextmanager
def matched_sets(layout: Layout, source: Source, rows: Rows, problem: _core.Problem) -> Iterator[_core.Sets]:
    """The rows with each set in one frame. Faults in the values that `problem` reads still name their own rows."""
    from ..sources.grouped import Grouping, whole_groups
    from ..sources.shares import Key

    spec = layout.spec
    names = spec.roles["strata"].node.columns()
    key = Key(tuple(map(layout.columns.index, names)))
    matching = {
        "strata": [{"column": layout.lowering.index[name]} for name in names],
        "clusters": [layout.lowering.values(atom.source) for way in spec.cluster_ways for atom in way],
    }
    with whole_groups(Grouping(source, layout.columns, layout.screens[0], rows, key, problem.ranges)) as whole:
        yield _core.Sets(whole, matching)


def set_error(fault: str, spec: Spec) -> LogitfastError:
    """The error for one of the core's faults about sets."""
    names = {role: repr(atom.name) for role, atom in spec.roles.items()}
    strata = f"strata={names['strata']}"
    match fault:
        case "no_mixed_set":
            return DataError(
                f"no set of {strata} has both outcomes, so there is nothing to compare; "
                "strata must name the matched sets, and not the rows or the outcome"
            )
        case "no_variation":
            return DataError(
                f"no term varies within the sets of {strata} that have both outcomes, so no slope can be estimated; "
                "what the sets were matched on has no effect of its own, but can enter an interaction"
            )
        case "split_by_clusters":
            return DataError(
                f"cluster={names['cluster']} cuts across the sets of {strata}; clusters must hold whole sets, so "
                "cluster by the sets themselves or by something that is constant within each"
            )
        case "unequal_weights":
            return DataError(
                f"sampling_weights={names['sampling_weights']} differ within a set of {strata}; "
                "the likelihood is that of whole sets, so all the rows of one need the same weight"
            )
        case "fractional_frequency":
            return DataError(
                f"with {strata}, freq_weights={names['freq_weights']} repeat rows within their sets, so they must be "
                "whole numbers; sampling_weights can weight whole sets"
            )
    return TooLargeError(
        f"a set of {strata} counts more than a million trials or repeated rows; sets that large bias no slope, so fit "
        "them as a factor or as an effect after |"
    )
