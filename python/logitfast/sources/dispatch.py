"""The source for whatever was passed as `data`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .memory.frames import hold, is_from
from .reader import Needs
from .source import Settings, Source
from .versions import require_supported

if TYPE_CHECKING:
    from .distributed.engine import Distributed


def open_source(data: object, needs: Callable[[], Needs], settings: Settings) -> Source:
    """No rows are read yet. Only data that is read in batches asks what it `needs`."""
    if isinstance(data, Source):
        return data
    # A Spark frame has `__arrow_c_stream__` too, which would pull every row to the driver.
    if (source := hold(data, settings) or open_distributed(data, settings)) is not None:
        return source
    from .batched import Batched
    from .opening import open_reader

    return Batched(open_reader(data, needs()), settings)


def open_distributed(data: object, settings: Settings) -> Distributed | None:
    """The source for a Dask or Spark frame, or None if `data` is something else."""
    if is_from(data, "dask.dataframe", "DataFrame"):
        require_supported("dask")
        from .distributed.dask import DaskFrame

        return DaskFrame(data, settings)
    # Before Spark 4, the frames of Spark Connect are a class apart.
    if is_from(data, "pyspark.sql", "DataFrame") or is_from(data, "pyspark.sql.connect.dataframe", "DataFrame"):
        require_supported("pyspark")
        from .distributed.spark import SparkFrame
        from .distributed.spark_jvm import JvmFrame, has_jvm

        if has_jvm(data):
            return JvmFrame(data, settings)
        return SparkFrame(data, settings)
    return None
