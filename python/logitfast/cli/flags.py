"""Declared options as flags: their arguments, and their spelling in messages."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from ..declaration import Option
from ..options import PATH_OPTIONS

CSV_OPTIONS = {
    "sep": Option(r"The character between cells, or '\t'.", metavar="CHAR"),
    "decimal": Option("'.' or ','.", metavar="MARK"),
    "encoding": Option("Such as cp1252 or utf-16. By default, UTF-8.", metavar="NAME"),
    "date_format": Option("Such as %d/%m/%Y.", metavar="FORMAT"),
    "na_values": Option("A cell that means missing. It may be repeated.", metavar="TEXT", type=list),
}
"""The keywords of `logitfast.csv`."""

_NAMES = "|".join([*PATH_OPTIONS, *CSV_OPTIONS, "unseen", "invalid"])
_QUOTED = r"""'[^']*'|"[^"]*\""""
_KEYWORD = re.compile(
    rf"(?<!\S)(?P<call>lf\.csv\(path, )?(?P<name>{_NAMES})="
    rf"(?:\[?(?P<text>{_QUOTED})\]?|(?P<switch>True|False)|(?P<plain>\.\.\.|-?\d+(?:\.\d+)?))?(?(call)\))(?=[\s,;:]|$)"
)


def add_flags(add: Callable[..., object], options: Mapping[str, Option]) -> None:
    """Call a parser's `add_argument` for each option."""
    for name, option in options.items():
        text = option.help.replace("%", "%%")
        details: dict[str, Any]
        if option.type is bool and not option.default:
            details = {"action": "store_true"}
        elif option.type in (bool, bool | None):
            details = {"action": argparse.BooleanOptionalAction}
        elif option.type is list:
            details = {"action": "append", "metavar": option.metavar}
        else:
            details = {"choices": option.choices or None, "metavar": option.metavar}
            if option.parse is not None:
                details["type"] = argument_type(option.parse)
            if option.default is not None:
                text += f" By default, {option.default}."
        add(_flag(name), default=option.default, help=text, **details)


def argument_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """`parse` for argparse, which shows the text only of its own kind of error."""
    if isinstance(parse, type):
        return parse

    def parsed(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


def with_flags(message: str) -> str:
    """A message with Python's keywords, such as `event='case'`, spelt as the options of this command."""

    def respelt(found: re.Match[str]) -> str:
        if found["switch"] == "False":
            return _flag(f"no_{found['name']}")
        value = shlex.quote(found["text"][1:-1]) if found["text"] else found["plain"]
        return f"{_flag(found['name'])} {value}" if value else _flag(found["name"])

    return _KEYWORD.sub(respelt, message)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
