"""Every option of a fit, declared once.

A field here is a keyword of `fit`, `fit_arrays` and `fit_groups` with its entry in their docstrings, and a flag of
`logitfast fit`. An option that gives a value for each row has the type `Column | None`, and is listed in
`formula.spec.ROLES` too. `fitting/refusals.py` says which options cannot go together.
"""

# The annotations are read at run time, so this module does not postpone them.
import csv
from collections.abc import Sequence
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar

from .declaration import Option, declared
from .errors import DataError
from .records.record import Link
from .results.model import Model

Column = TypeVar("Column")
"""A value for each row: a column's name or an expression beside a formula, and an array beside arrays."""

CovType = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"]


def column_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes, as in a CSV header."""
    try:
        return next(csv.reader([text], skipinitialspace=True)) or [text]
    except csv.Error:
        raise ValueError(f"{text!r} is not a list of columns, such as id,date") from None


def _earlier_fit(name: str, value: Any) -> Model:
    if not isinstance(value, Model):
        raise DataError(f"{name} must be an earlier fit, not {type(value).__name__}")
    return value


class ModelOptions(TypedDict, Generic[Column], total=False):
    """What is fitted."""

    where: Annotated[Column | None, Option("The rows to use, such as 'year >= 2020'.", metavar="EXPR")]
    event: Annotated[
        object, Option("The label of the response to model, unless it is 0/1, yes/no or the like.", metavar="LABEL")
    ]
    trials: Annotated[
        Column | None, Option("The number of trials, when the response counts successes.", metavar="EXPR")
    ]
    freq_weights: Annotated[Column | None, Option("How many times each row occurs.", metavar="EXPR")]
    sampling_weights: Annotated[Column | None, Option("Survey weights, which imply robust errors.", metavar="EXPR")]
    offset: Annotated[
        Column | None, Option("A term whose coefficient is fixed at 1, such as 'log(exposure)'.", metavar="EXPR")
    ]
    link: Annotated[Link, Option("The link function.", default="logit")]
    firth: Annotated[bool, Option("Firth's penalty, which gives finite estimates under separation.", default=False)]
    cov_type: Annotated[
        CovType | None,
        Option("The standard errors: nonrobust, or HC0 to HC3 for robust ones. Weights and clusters set the default."),
    ]
    cluster: Annotated[
        Column | Sequence[Column] | None,
        Option("The ids for clustered errors. 'firm + year' clusters two ways, 'firm:year' by pairs.", metavar="EXPR"),
    ]
    start: Annotated[
        Model | None, Option("An earlier fit, whose coefficients are the start.", check=_earlier_fit, metavar="MODEL")
    ]


class ResourceOptions(TypedDict, total=False):
    """How the work is done. None of these changes a result."""

    threads: Annotated[int | None, Option("The number of threads. By default, every CPU.", metavar="N", parse=int)]
    memory_limit: Annotated[
        int | str | None,
        Option("A size such as '2GB', beyond which data is streamed. By default, half the memory.", metavar="SIZE"),
    ]
    progress: Annotated[bool | None, Option("Whether long work shows a bar. By default, on a terminal.")]


class Options(ModelOptions[Column], ResourceOptions, total=False):
    """The keywords of `fit`, `fit_arrays` and `fit_groups`."""


MODEL_OPTIONS = declared(ModelOptions)
RESOURCE_OPTIONS = declared(ResourceOptions)
OPTIONS = declared(Options)
DEFAULTS = {name: option.default for name, option in OPTIONS.items()}
