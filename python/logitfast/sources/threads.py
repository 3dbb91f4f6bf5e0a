"""The number of threads that the environment asks for."""

from __future__ import annotations

import os
import sys

_VARIABLE = "OMP_NUM_THREADS"


def asked_threads() -> int | None:
    """The first number in `OMP_NUM_THREADS`, if there is one and it is meant for this process."""
    text = _AT_IMPORT if _meant_for_dask_workers() else os.environ.get(_VARIABLE, "")
    first = text.partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else None


def _meant_for_dask_workers() -> bool:
    """A LocalCluster puts its workers' variables in the environment of the process that starts them, for good."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return False
    for_workers = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    if _VARIABLE not in for_workers or any(os.environ.get(name) != str(value) for name, value in for_workers.items()):
        return False
    try:
        distributed.get_worker()
    except ValueError:  # this is not a worker
        return True
    return False


_AT_IMPORT = "" if _meant_for_dask_workers() else os.environ.get(_VARIABLE, "")
