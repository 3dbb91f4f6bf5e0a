"""One declaration of each option serves the functions, their help and the command line."""

import inspect
import warnings

import logitfast as lf
import pytest
from logitfast.cli.arguments import parser
from logitfast.cli.flags import with_flags
from logitfast.options import OPTIONS

DATA = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}


@pytest.mark.parametrize("function", [lf.fit, lf.fit_arrays, lf.fit_groups])
def test_help_shows_every_option(function):
    parameters = inspect.signature(function).parameters
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    for name in OPTIONS:
        assert parameters[name].default == OPTIONS[name].default
        assert f" {name}: " in function.__doc__


def test_the_command_line_has_every_option_at_its_default():
    arguments = parser().parse_args(["fit", "y ~ x", "data.csv"])
    assert {name: getattr(arguments, name) for name in OPTIONS} == {
        name: option.default for name, option in OPTIONS.items()
    }


def test_a_misspelt_option_is_a_type_error():
    with pytest.raises(TypeError, match=r"fit\(\) got an unexpected keyword argument 'weights'"):
        lf.fit("y ~ x", DATA, weights="x")


def test_options_given_at_their_defaults_conflict_with_nothing():
    link = "".join(["log", "it"])  # equal to the default, but another object
    assert lf.fit("y ~ x", DATA, firth=1, link=link, sampling_weights=None).link == "logit"


def test_keywords_in_messages_become_flags():
    message = "firth=True needs cov_type='HC1', or lf.csv(path, sep=';') and progress=False"
    assert with_flags(message) == "--firth needs --cov-type HC1, or --sep ';' and --no-progress"


def test_a_warning_names_the_line_that_called():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lf.fit("y ~ x + I(2 * x)", DATA)
    assert [warning.filename for warning in caught] == [__file__]
