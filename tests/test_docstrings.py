"""Every public name says what it takes, gives and raises, with an example, and its options are literals."""

import inspect
import re
from types import FunctionType

import logitfast as lf
import pytest
from logitfast import datasets, plot, sklearn
from logitfast.render.report import Report
from logitfast.results.saving import KINDS

CHOICES = {"cov_type", "decimal", "dialect", "family", "invalid", "kind", "link", "method", "pairs", "scale", "unseen"}
"""The options that take one of a few words."""


def members(cls):
    """A class's public methods and properties, but for those of other libraries' base classes."""
    for base in cls.__mro__:
        if base.__module__.startswith("logitfast"):
            for name, member in vars(base).items():
                if not name.startswith("_") and isinstance(member, FunctionType | staticmethod | property):
                    yield getattr(member, "__func__", member)


def public_objects():
    exported = [getattr(module, name) for module in (lf, plot, sklearn) for name in module.__all__]
    found = [*filter(callable, exported), datasets.shuttle, Report, *KINDS]
    found += [member for cls in filter(inspect.isclass, found) for member in members(cls)]
    return list(dict.fromkeys(found))


def each(objects):
    return pytest.mark.parametrize("named", objects, ids=lambda member: getattr(member, "fget", member).__qualname__)


PUBLIC = public_objects()
FUNCTIONS = list(filter(inspect.isfunction, PUBLIC))


def parameters(function):
    return [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]


@each(PUBLIC)
def test_it_has_a_docstring(named):
    assert named.__doc__


@each([cls for cls in PUBLIC if inspect.isclass(cls) and not issubclass(cls, Exception)])
def test_a_class_has_an_example(named):
    assert ">>> " in named.__doc__


@each(FUNCTIONS)
def test_a_function_has_every_section(named):
    text = inspect.getdoc(named)
    result = named.__annotations__["return"]
    for parameter in parameters(named):
        assert re.search(rf"^ +\**{parameter.name}\b.*:", text, re.MULTILINE), parameter.name
    if result not in ("None", "NoReturn"):
        assert "\nReturns:\n" in text
    if parameters(named):
        assert "\nRaises:\n" in text
    if result != "NoReturn":
        assert "\nExample:\n    >>> " in text


@each(FUNCTIONS)
def test_a_choice_is_not_any_text(named):
    for parameter in parameters(named):
        if parameter.name in CHOICES:
            assert not re.search(r"\bstr\b|Any", str(parameter.annotation)), parameter.name
