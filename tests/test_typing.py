"""The overloads that tell a type checker which class a fit has, against the class that it really has."""

import inspect
import typing

import logitfast as lf
import numpy as np
import pytest


@pytest.mark.parametrize(
    "chosen", [{}, {"family": "multinomial"}, {"family": "ordinal"}, {"penalty": 0.1}, {"strata": "pair"}], ids=str
)
def test_the_overload_for_an_option_names_the_class_of_the_result(chosen):
    data = {"y": [0, 1, 1, 0, 0, 1], "x": [1.0, 2.0, 3.0, 5.0, 4.0, 7.0], "pair": [1, 1, 2, 2, 3, 3]}
    arrays = {name: data.get(value, value) for name, value in chosen.items()}
    results = {
        lf.fit: lf.fit("y ~ x", data, **chosen),
        lf.fit_arrays: lf.fit_arrays(np.c_[data["x"]], data["y"], **arrays),
    }
    for function, result in results.items():
        signatures = map(inspect.signature, typing.get_overloads(function))
        promised = next(signature.return_annotation for signature in signatures if is_for(signature, chosen))
        assert promised == type(result).__name__


def is_for(signature, chosen):
    declared = {name: str(parameter.annotation) for name, parameter in signature.parameters.items()}
    if "family" in chosen:
        return chosen["family"] in declared.get("family", "")
    return declared.keys() & {"family", "penalty", "strata"} == chosen.keys()
