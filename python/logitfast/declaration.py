"""How an option is declared, and what follows from that: its checks, its place in a signature and its help."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from .errors import DataError, listing

F = TypeVar("F", bound=Callable[..., Any])

_HELP_WIDTH = 116
"""Lines of 120 characters, less the margin that `help` adds."""
_OPTIONS_MARK = "**options:"
"""Starts the line of a docstring that the declared options replace."""


class Option(NamedTuple):
    """What is declared of an option beside its name and its type. `options.py` has them all."""

    help: str
    """Sentences for the docstrings and for `--help`."""
    default: Any = None
    check: Callable[[str, Any], Any] | None = None
    """From the name and a given value to the value to use, or a `DataError`. Literals and booleans need none."""
    metavar: str | None = None
    """What `--help` calls the value."""
    parse: Callable[[str], Any] | None = None
    """From the command line's text to the value, such as `float`. Text, literals and booleans need none."""
    type: Any = None
    """The annotation, which `declared` fills in."""
    choices: tuple[Any, ...] = ()
    """The values of a literal type, which `declared` fills in."""


def declared(options: type) -> dict[str, Option]:
    """The options of a `TypedDict` whose every field is `Annotated[type, Option(...)]`."""
    found = {}
    for name, annotation in options.__annotations__.items():
        kind, option = get_args(annotation)
        literals = [part for part in (kind, *get_args(kind)) if get_origin(part) is Literal]
        choices = tuple(value for literal in literals for value in get_args(literal))
        found[name] = option._replace(type=kind, choices=choices)
    return found


def boolean(name: str, value: Any) -> bool:
    """The check of an option that takes True or False and nothing else."""
    if not isinstance(value, bool | np.bool_):
        raise DataError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def checked(function: str, options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options that differ from their defaults, each checked."""
    chosen = {}
    for name, value in given.items():
        option = options.get(name)
        if option is None:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
        if value is option.default:
            continue
        if option.check is not None:
            value = option.check(name, value)
        elif option.type is bool:
            # Any text would count as True, even "no".
            value = boolean(name, value) if isinstance(value, str) else bool(value)
        elif option.choices and not (isinstance(value, str) and value in option.choices):
            raise DataError(f"{name} must be one of {listing(option.choices)}, not {value!r}")
        is_comparable = option.type in (bool, float) or option.choices
        if not (is_comparable and value == option.default):
            chosen[name] = value
    return chosen


def takes(options: Mapping[str, Option], column: str = "str") -> Callable[[F], F]:
    """Make `help` and `inspect.signature` show each of the options in place of a function's `**options`.

    `column` is the type of those options that give a value for each row.
    """

    def describe(function: F) -> F:
        signature = inspect.signature(function)
        parameters = [
            parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD
        ]
        for name, option in options.items():
            annotation = option.type
            if any(isinstance(part, TypeVar) for part in get_args(annotation)):
                annotation = f"int | {column} | None" if int in get_args(annotation) else f"{column} | None"
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            parameters.append(keyword.replace(annotation=annotation))
        function.__dict__["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = _with_help(function.__doc__ or "", options)
        return function

    return describe


def _with_help(docstring: str, options: Mapping[str, Option]) -> str:
    lines = []
    for line in docstring.splitlines():
        margin, mark, _ = line.partition(_OPTIONS_MARK)
        if not mark:
            lines.append(line)
            continue
        for name, option in options.items():
            lines.append(_wrapped(f"{name}: {option.help}", margin))
    return "\n".join(lines)


def _wrapped(text: str, margin: str) -> str:
    if len(margin) + len(text) <= _HELP_WIDTH:
        return margin + text
    return textwrap.fill(text, _HELP_WIDTH, initial_indent=margin, subsequent_indent=margin + "    ")
