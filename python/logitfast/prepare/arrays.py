"""The arguments of `fit_arrays`, and of the methods of its result, as a source whose columns have the spec's names."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..formula.spec import Spec
from ..sources.memory.arrays import Arrays, Matrix
from ..sources.source import Settings


def cluster_vectors(cluster: Any) -> list[Any]:
    """The ids for each way of clustering: from one vector, a list of vectors, or the columns of a matrix or a frame."""
    if isinstance(cluster, list | tuple):
        holds_vectors = len(cluster) > 0 and isinstance(cluster[0], Sized) and not isinstance(cluster[0], str | bytes)
        return list(cluster) if holds_vectors else [cluster]
    if len(getattr(cluster, "shape", ())) != 2:
        return [cluster]
    if isinstance(cluster, np.ndarray):
        return [cluster[:, k] for k in range(cluster.shape[1])]
    if isinstance(cluster, pa.Table | pa.RecordBatch):
        return list(cluster.columns)
    return [cluster[name] for name in cluster.columns]


def array_source(
    matrix: Matrix,
    spec: Spec,
    y: Any,
    roles: Mapping[str, Any],
    settings: Settings,
    keys: Mapping[str, Any] | None = None,
) -> Arrays:
    """`keys` are further vectors, by the names of their columns."""
    vectors = {spec.roles[role].name: values for role, values in roles.items() if role != "cluster"}
    if "cluster" in roles:
        ids = cluster_vectors(roles["cluster"])
        if len(ids) != len(spec.cluster_ways):
            raise DataError(f"the fit was clustered in {len(spec.cluster_ways)} ways, but cluster gives {len(ids)}")
        vectors.update({way[0].name: values for way, values in zip(spec.cluster_ways, ids, strict=True)})
    vectors.update(keys or {})
    if spec.response is not None:
        vectors[spec.response.name] = y
    return Arrays(matrix, spec.others, vectors, spec.sparse, settings, listed=not spec.is_wide)
