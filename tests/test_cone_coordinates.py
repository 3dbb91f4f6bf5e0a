"""Coordinates along the generators of a cone, which `to_sql` needs for separated rows."""

import numpy as np
import pytest
from logitfast.export.cone_coordinates import coordinates
from numpy.testing import assert_allclose


def entries(generators):
    return [[(index, value) for index, value in enumerate(column) if value] for column in generators.T]


def matrix(functions, width):
    return np.array([[function.get(index, 0.0) for index in range(width)] for function in functions]).reshape(-1, width)


@pytest.mark.parametrize("seed", range(20))
def test_the_coordinates_solve_the_system_and_the_rest_spans_its_complement(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 9)
    generators = rng.integers(-2, 3, (8, count)) * (rng.random((8, count)) < 0.5)
    generators = generators / np.linalg.norm(generators, axis=0).clip(1)
    found = coordinates(8, entries(generators))
    if np.linalg.matrix_rank(generators) < count:
        assert found is None
        return
    along = matrix(found.along, 8) @ generators
    assert_allclose(along[np.argsort(along.argmax(axis=1))], np.eye(count), atol=1e-12)
    assert_allclose(matrix(found.across, 8) @ generators, 0, atol=1e-12)
    assert np.linalg.matrix_rank(matrix(found.along + found.across, 8)) == 8


def test_the_levels_of_a_factor_keep_their_coordinates_sparse():
    levels = 3000
    beside_baseline = [[(0, 1.0)], *([(0, 0.6), (level, 0.8)] for level in range(1, levels))]
    found = coordinates(levels, beside_baseline)
    assert sum(map(len, found.along)) == 2 * levels - 1
