"""Every option of a fit, declared once.

A field here is a keyword of `fit`, `fit_arrays` and `fit_groups` with its entry in their docstrings, and a flag of
`logitfast fit`. An option that gives a value for each row has the type `Column | None`, and is listed in
`formula.spec.ROLES` too. `fitting/refusals.py` says which options cannot go together.
"""

# The annotations are read at run time, so this module does not postpone them.
import csv
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar

from . import penalty_checks
from .declaration import Option, boolean, declared
from .errors import DataError
from .formula.spec import Family
from .records.record import Link
from .results.base import Immutable

Column = TypeVar("Column")
"""A value for each row: a column's name or an expression beside a formula, and an array beside arrays."""

CovType = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"]


def column_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes, as in a CSV header."""
    try:
        return next(csv.reader([text], skipinitialspace=True)) or [text]
    except csv.Error:
        raise ValueError(f"{text!r} is not a list of columns, such as id,date") from None


def _numbers(text: str) -> list[float]:
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers, such as 0.1,0.01") from None


def _folds(text: str) -> int | str | None:
    if text.lower() == "none":
        return None
    return int(text) if text.isdecimal() else text


def _earlier_fit(name: str, value: Any) -> Immutable:
    if not isinstance(value, Immutable):
        raise DataError(f"{name} must be an earlier fit, not {type(value).__name__}")
    return value


class KindOptions(TypedDict, Generic[Column], total=False):
    """Which kind of model is fitted, and so the class of the result."""

    family: Annotated[
        Family, Option("For more than two outcomes: multinomial, or ordinal if they have an order.", default="binary")
    ]
    strata: Annotated[
        Column | Sequence[Column] | None,
        Option("The ids of matched sets, for conditional logit. 'centre:pair' is the combinations.", metavar="COLUMN"),
    ]
    penalty: Annotated[
        float | None,
        Option(
            "The strength of a ridge, lasso or elastic-net penalty, such as 0.01. Such a fit has no standard errors.",
            check=penalty_checks.penalty,
            metavar="SIZE",
            parse=float,
        ),
    ]
    bias_correction: Annotated[
        bool,
        Option(
            "Correct the slopes for the bias that absorbed effects cause in short groups.", default=False, check=boolean
        ),
    ]


class ModelOptions(TypedDict, Generic[Column], total=False):
    """What else is said of the model."""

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
    l1_ratio: Annotated[
        float,
        Option(
            "The lasso's share of the penalty: 0 is ridge, and 1 is lasso.",
            default=0.0,
            check=penalty_checks.l1_ratio,
            metavar="SHARE",
            parse=float,
        ),
    ]
    standardize: Annotated[
        bool, Option("Whether the penalty acts on coefficients per standard deviation of their columns.", default=True)
    ]
    unpenalized: Annotated[
        str | Sequence[str] | None,
        Option(
            "The terms that the penalty spares, beside the intercept.",
            check=penalty_checks.terms,
            metavar="TERMS",
            parse=column_names,
        ),
    ]
    cov_type: Annotated[
        CovType | None,
        Option("The standard errors: nonrobust, or HC0 to HC3 for robust ones. Weights and clusters set the default."),
    ]
    cluster: Annotated[
        Column | Sequence[Column] | None,
        Option("The ids for clustered errors. 'firm + year' clusters two ways, 'firm:year' by pairs.", metavar="EXPR"),
    ]
    start: Annotated[
        Immutable | None,
        Option("An earlier fit, whose coefficients are the start.", check=_earlier_fit, metavar="MODEL"),
    ]


class ResourceOptions(TypedDict, total=False):
    """How the work is done. None of these changes a result."""

    threads: Annotated[int | None, Option("The number of threads. By default, every CPU.", metavar="N", parse=int)]
    memory_limit: Annotated[
        int | str | None,
        Option("A size such as '2GB', beyond which data is streamed. By default, half the memory.", metavar="SIZE"),
    ]
    progress: Annotated[bool | None, Option("Whether long work shows a bar. By default, on a terminal.")]


class CommonOptions(ModelOptions[Column], ResourceOptions, total=False):
    """The keywords that leave the class of the result as it is."""


class Options(KindOptions[Column], CommonOptions[Column], total=False):
    """The keywords of `fit`, `fit_arrays` and `fit_groups`."""


class PathOptions(Options[Column], total=False):
    """The keywords of `fit_path` and `fit_path_arrays`."""

    penalties: Annotated[
        Iterable[float] | None,
        Option(
            "The penalties to fit. By default 100, falling from the least that makes every coefficient zero.",
            check=penalty_checks.penalties,
            metavar="SIZES",
            parse=_numbers,
        ),
    ]
    folds: Annotated[
        int | Column | None,
        Option(
            "For cross-validation: how many folds to draw, or a column with each row's fold, or None for none.",
            default=10,
            check=penalty_checks.folds,
            metavar="FOLDS",
            parse=_folds,
        ),
    ]
    seed: Annotated[
        int, Option("Decides which rows each drawn fold gets.", 0, penalty_checks.seed, metavar="N", parse=int)
    ]


MODEL_OPTIONS = declared(KindOptions) | declared(ModelOptions)
RESOURCE_OPTIONS = declared(ResourceOptions)
OPTIONS = declared(Options)
DEFAULTS = {name: option.default for name, option in OPTIONS.items()}

PATH_OPTIONS = {**declared(PathOptions), "l1_ratio": OPTIONS["l1_ratio"]._replace(default=1.0)}
"""A path is the lasso's unless it is told otherwise."""
PATH_DEFAULTS = {name: PATH_OPTIONS[name].default for name in ("l1_ratio", "penalties", "folds", "seed")}
USEFUL_PATH_OPTIONS = {
    name: option
    for name, option in PATH_OPTIONS.items()
    if name not in ("penalty", "firth", "cov_type", "cluster", "start", "strata", "bias_correction")
}
"""Those that its help shows. The rest are known only so that a refusal can give its reason."""
