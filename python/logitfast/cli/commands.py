"""What each command does. Their docstrings are their lines in `--help`."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .. import api, datasets
from ..analysis.prediction import checked
from ..errors import DataError, DataWarning
from ..export.batches import write_batches, write_csv
from ..export.output import check_output
from ..formula.parser import effects_of
from ..options import OPTIONS, USEFUL_PATH_OPTIONS
from ..records.penalised import PenalisedRecord
from ..results.groups import GroupFits
from ..results.path import FitPath
from ..results.penalised_groups import PenalisedGroupFits
from ..results.saving import load
from ..sources.csv.options import csv
from ..sources.source import Settings
from . import printing, printing_penalised
from .flags import CSV_OPTIONS


def fit(arguments: Namespace) -> None:
    """Fit a model and print its summary."""
    outputs = [name for name in (arguments.save, arguments.report) if name is not None]
    if arguments.report and arguments.by:
        raise DataError("--report takes one model, but --by makes many; choose a group with --where")
    if arguments.report and arguments.penalty is not None:
        raise DataError("--report is built on standard errors and tests, which a fit with --penalty does not have")
    if arguments.report and arguments.strata is not None:
        raise DataError("--report is built on probabilities, which a fit with --strata does not have")
    if arguments.report and effects_of(arguments.formula):
        raise DataError("--report needs each row's leverage and limits, which a fit with effects after | does not have")
    named = [os.path.expanduser(name) for name in (*arguments.files, arguments.start) if name]
    _check_outputs(outputs, named)
    if arguments.report:
        importlib.import_module("..plot", __package__)  # a missing matplotlib shows before a long fit, not after it
    options = {name: getattr(arguments, name) for name in OPTIONS}
    options["start"] = None if arguments.start is None else load(arguments.start)
    data = _data(arguments)
    if arguments.by:
        _fit_groups(arguments, api.fit_groups(arguments.formula, data, by=arguments.by, **options))
        return
    result = api.fit(arguments.formula, data, **options)
    _check_outputs(outputs, result._files)  # only now are the files in folders and globs known
    if arguments.report:
        result.report(data, arguments.report, arguments.alpha)
    if arguments.save:
        result.save(arguments.save)
    _print(result, arguments)


def path(arguments: Namespace) -> None:
    """Fit a lasso, ridge or elastic net at many penalties, with cross-validation."""
    outputs = [] if arguments.save is None else [arguments.save]
    _check_outputs(outputs, list(map(os.path.expanduser, arguments.files)))
    options = {name: getattr(arguments, name) for name in USEFUL_PATH_OPTIONS}
    fits = api.fit_path(arguments.formula, _data(arguments), **options)
    if arguments.save:
        fits.save(arguments.save)
    _print(fits, arguments)


def _print(model: Any, arguments: Namespace) -> None:
    if isinstance(model, FitPath):
        printing_penalised.print_path(model._path, arguments.format)
    elif isinstance(model, PenalisedGroupFits):
        printing_penalised.print_groups(model, arguments.format)
    elif isinstance(model, GroupFits):
        printing.print_groups(model, arguments.format, arguments.alpha)
    elif isinstance(getattr(model, "_record", None), PenalisedRecord):
        printing_penalised.print_fit(model._record, arguments.format)
    else:
        printing.print_fit(model, arguments.format, arguments.alpha)


def _picked(arguments: Namespace, default: str | None) -> Any:
    """The saved model or, of a path, the fit that `--pick` or else `default` names."""
    model = load(arguments.model)
    pick = arguments.pick or default
    if not isinstance(model, FitPath):
        if arguments.pick is not None:
            raise DataError(f"--pick chooses a fit from a path, but {arguments.model} holds no path")
        return model
    if pick is None:
        return model
    if pick.isdecimal() and int(pick) < len(model):
        return model[int(pick)]
    if pick not in ("best", "one_se") or model._path.validation is None:
        names = "" if model._path.validation is None else "best, one_se or "
        raise DataError(f"for this path, --pick must be {names}the number of a fit, from 0 to {len(model) - 1}")
    return getattr(model, pick)


def _fit_groups(arguments: Namespace, fits: GroupFits) -> None:
    count = len(fits._groups)
    if not fits:
        raise DataError(f"none of the {count:,} groups has a fit; in the first, {fits._groups.reason(0)}")
    if len(fits) < count:
        warnings.warn(f"no fit for {count - len(fits):,} of {count:,} groups", DataWarning, stacklevel=1)
    if arguments.save:
        fits.save(arguments.save)
    _print(fits, arguments)


def predict(arguments: Namespace) -> None:
    """Score rows with a saved model."""
    settings = Settings(arguments.threads, arguments.memory_limit, arguments.progress)
    tolerance = checked(arguments.kind, arguments.unseen, arguments.invalid)
    reader, files = _picked(arguments, "best")._stream(
        _data(arguments), arguments.keep or (), arguments.kind, tolerance, None, settings
    )
    if arguments.output in (None, "-"):
        write_csv(reader, sys.stdout.buffer)
    else:
        write_batches(reader, arguments.output, [*files, os.path.expanduser(arguments.model)])


def show(arguments: Namespace) -> None:
    """Print the summary of a saved model."""
    _print(_picked(arguments, None), arguments)


def demo(arguments: Namespace) -> None:
    """Fit the built-in data on space shuttle launches."""
    result = api.fit("distress ~ launch + temp", datasets.shuttle())
    printing.print_fit(result, arguments.format, arguments.alpha)


def _data(arguments: Namespace) -> object:
    options = {name: value for name in CSV_OPTIONS if (value := getattr(arguments, name)) is not None}
    return csv(arguments.files, **options) if options else arguments.files


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    if len({check_output(name, inputs) for name in outputs}) < len(outputs):
        raise DataError(f"--save and --report both name {outputs[0]}; give each a file of its own")
