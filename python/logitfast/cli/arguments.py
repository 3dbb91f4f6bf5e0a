"""The commands, their options and their help."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import NoReturn, get_args

from .._core import VERSION
from ..analysis.prediction import InvalidValues, Kind, UnseenLevels
from ..options import MODEL_OPTIONS, RESOURCE_OPTIONS, USEFUL_PATH_OPTIONS, column_names
from ..records.record import critical
from . import commands
from .flags import CSV_OPTIONS, add_flags, argument_type

_names = argument_type(column_names)
_FILES = "Parquet, Arrow or CSV files, folders, globs or URIs"
_FIT_EXAMPLES = """examples:
  logitfast fit 'churned ~ age + log(income) + plan' customers.csv
  logitfast fit 'tips ~ red' tips.csv --trials customers --format json
  logitfast fit 'y ~ .' events/ --where 'year >= 2020' --save model.json
  logitfast fit 'y ~ x' sales.parquet --by region --format csv"""
_PATH_EXAMPLES = """examples:
  logitfast path 'churned ~ .' customers.csv --save path.json
  logitfast path 'y ~ .' events/ --l1-ratio 0.5 --folds site --format csv"""
_PREDICT_EXAMPLES = """example:
  logitfast predict model.json new/ -o scored.parquet --keep id"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"logitfast: error: {message} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="logitfast",
        description="Fast, exact logistic regression with full inference, for data of any size.",
        epilog="Each command has its own --help.",
    )
    top.add_argument("--version", action="version", version=f"logitfast {VERSION}")
    choices = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[argparse.Namespace], None], usage: str, examples: str = "") -> argparse.ArgumentParser:
        subparser = choices.add_parser(
            run.__name__,
            usage=f"logitfast {run.__name__} {usage}",
            help=run.__doc__,
            description=run.__doc__,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        subparser.set_defaults(run=run)
        return subparser

    _fit(command(commands.fit, "FORMULA FILE... [options]", _FIT_EXAMPLES))
    _path(command(commands.path, "FORMULA FILE... [options]", _PATH_EXAMPLES))
    _predict(command(commands.predict, "MODEL FILE... [-o OUTPUT] [options]", _PREDICT_EXAMPLES))
    show = command(commands.show, "MODEL [options]")
    _model(show)
    _printing(show.add_argument)
    _printing(command(commands.demo, "[options]").add_argument)
    return top


def _formula_and_files(command: argparse.ArgumentParser) -> None:
    command.add_argument("formula", metavar="FORMULA", help="such as 'y ~ x + log(z) + group', in quotes")
    command.add_argument("files", metavar="FILE", nargs="+", help=_FILES)


def _fit(command: argparse.ArgumentParser) -> None:
    _formula_and_files(command)
    add = command.add_argument_group("model", "EXPR is a column's name or an expression").add_argument
    add_flags(add, MODEL_OPTIONS)
    add("--by", metavar="COLUMNS", type=_names, action="extend", help="one model for each group, such as region,year")
    add = command.add_argument_group("output").add_argument
    _printing(add)
    add("--save", metavar="MODEL", help="write the model as JSON, for predict and show")
    add("--report", metavar="PAGE", help="write an HTML page of tables and plots (needs matplotlib)")
    _reading(command)


def _path(command: argparse.ArgumentParser) -> None:
    _formula_and_files(command)
    add = command.add_argument_group("model", "EXPR is a column's name or an expression").add_argument
    add_flags(add, {name: option for name, option in USEFUL_PATH_OPTIONS.items() if name not in RESOURCE_OPTIONS})
    add = command.add_argument_group("output").add_argument
    _format(add)
    add("--save", metavar="MODEL", help="write the path as JSON, for predict and show")
    _reading(command)


def _predict(command: argparse.ArgumentParser) -> None:
    _model(command)
    command.add_argument("files", metavar="FILE", nargs="+", help=_FILES)
    add = command.add_argument_group("output").add_argument
    add("-o", "--output", help="a .parquet, .arrow, .csv or .csv.gz file (default: CSV on stdout)")
    add("--keep", metavar="COLUMNS", type=_names, action="extend", help="columns to pass through, such as id,date")
    add("--kind", choices=get_args(Kind), default="probability", help="default: probability")
    add("--unseen", choices=get_args(UnseenLevels), default="error", help="for a new level (default: error)")
    add("--invalid", choices=get_args(InvalidValues), default="error", help="for log(0) and the like (default: error)")
    _reading(command)


def _model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file from fit --save or path --save")
    command.add_argument(
        "--pick", metavar="FIT", help="of a path: best (what predict takes), one_se, or a fit's number"
    )


def _format(add: Callable[..., object]) -> None:
    add("--format", choices=("text", "json", "csv"), default="text", help="of what is printed (default: text)")


def _printing(add: Callable[..., object]) -> None:
    _format(add)
    add("--alpha", type=_alpha, default=0.05, help="0.05, the default, gives 95%% limits")


def _reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("CSV input", "needed only where an error asks for it").add_argument
    add_flags(add, CSV_OPTIONS)
    add_flags(command.add_argument_group("resources").add_argument, RESOURCE_OPTIONS)


def _alpha(text: str) -> float:
    try:
        critical(float(text))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must lie between 0 and 0.5, such as 0.05 for 95% limits, not {text!r}"
        ) from None
    return float(text)
