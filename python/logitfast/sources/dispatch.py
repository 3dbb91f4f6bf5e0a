"""The source for whatever was passed as `data`."""

from __future__ import annotations

from collections.abc import Callable

from .frames import hold
from .reader import Needs
from .source import Settings, Source


def open_source(data: object, needs: Callable[[], Needs], settings: Settings) -> Source:
    """No rows are read yet. Only data that is read in batches asks what it `needs`."""
    if (held := hold(data, settings)) is not None:
        return held
    from .batched import Batched
    from .opening import open_reader

    return Batched(open_reader(data, needs()), settings)
