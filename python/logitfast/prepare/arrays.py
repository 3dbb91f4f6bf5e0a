"""The arguments of `fit_arrays`, and of the methods of its result, as a source whose columns have the spec's names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..formula.spec import Spec
from ..sources.memory.arrays import Arrays, Matrix
from ..sources.source import Settings


def array_source(matrix: Matrix, spec: Spec, y: Any, roles: Mapping[str, Any], settings: Settings) -> Arrays:
    vectors = {spec.roles[role].name: values for role, values in roles.items()}
    if spec.response is not None:
        vectors[spec.response.name] = y
    return Arrays(matrix, spec.others, vectors, spec.sparse, settings)
