"""What each command does. Their docstrings are their lines in `--help`."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from .. import api
from ..errors import DataError, DataWarning
from ..export.output import check_output, write_batches, write_csv
from ..options import OPTIONS
from ..results.groups import GroupFits
from ..results.saving import load
from ..sources.csv.options import csv
from ..sources.source import Settings
from . import printing
from .flags import CSV_OPTIONS


def fit(arguments: Namespace) -> None:
    """Fit a model and print its summary."""
    outputs = [path for path in (arguments.save, arguments.report) if path is not None]
    if arguments.report and arguments.by:
        raise DataError("--report takes one model, but --by makes many; choose a group with --where")
    named = [os.path.expanduser(path) for path in (*arguments.files, arguments.start) if path]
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
    printing.print_fit(result, arguments.format, arguments.alpha)


def _fit_groups(arguments: Namespace, fits: GroupFits) -> None:
    count = len(fits._groups)
    if not fits:
        raise DataError(f"none of the {count:,} groups has a fit; in the first, {fits._groups.reason(0)}")
    if len(fits) < count:
        warnings.warn(f"no fit for {count - len(fits):,} of {count:,} groups", DataWarning, stacklevel=1)
    if arguments.save:
        fits.save(arguments.save)
    printing.print_groups(fits, arguments.format, arguments.alpha)


def predict(arguments: Namespace) -> None:
    """Score rows with a saved model."""
    settings = Settings(arguments.threads, arguments.memory_limit, arguments.progress)
    reader, files = load(arguments.model)._stream(
        _data(arguments), arguments.keep or (), arguments.kind, arguments.unseen, None, settings
    )
    if arguments.output in (None, "-"):
        write_csv(reader, sys.stdout.buffer)
    else:
        write_batches(reader, arguments.output, [*files, os.path.expanduser(arguments.model)])


def show(arguments: Namespace) -> None:
    """Print the summary of a saved model."""
    model = load(arguments.model)
    print_model = printing.print_groups if isinstance(model, GroupFits) else printing.print_fit
    print_model(model, arguments.format, arguments.alpha)


def demo(arguments: Namespace) -> None:
    """Fit the built-in data on space shuttle launches."""
    # Thermal distress of the O-rings on the 24 launches before Challenger, as in Hamilton, Statistics with Stata.
    result = api.fit("distress ~ launch + temp", Path(__file__).with_name("shuttle.csv"))
    printing.print_fit(result, arguments.format, arguments.alpha)


def _data(arguments: Namespace) -> object:
    options = {name: value for name in CSV_OPTIONS if (value := getattr(arguments, name)) is not None}
    return csv(arguments.files, **options) if options else arguments.files


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    if len({check_output(path, inputs) for path in outputs}) < len(outputs):
        raise DataError(f"--save and --report both name {outputs[0]}; give each a file of its own")
