"""How much memory a fit may use."""

from __future__ import annotations

import functools
import math
import numbers
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from ..errors import DataError

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_ASSUMED_MEMORY = 4 << 30
"""That of a small machine, for when the system does not say."""
_MIN_PART_OF_ADDRESS_SPACE = 8
"""One part in so many of a limited address space counts as free, however much of it is already mapped."""


def limit_bytes(memory_limit: int | str | None) -> int:
    """The limit in bytes. "2GB" counts in thousands and "2GiB" in 1024s; None is half of what the process may use."""
    if memory_limit is None:
        return _default()
    size = 0.0
    if isinstance(memory_limit, str):
        if match := _SIZE.fullmatch(memory_limit):
            number, prefix, binary = match.groups()
            size = float(number)
            if prefix:
                base = 1024 if binary else 1000
                size *= base ** _POWERS[prefix.casefold()]
    elif isinstance(memory_limit, numbers.Real) and not isinstance(memory_limit, bool):
        size = memory_limit
    if not 1 <= size < math.inf:
        raise DataError(
            f'memory_limit must be a positive number of bytes or a size such as "2GB", not {memory_limit!r}'
        )
    return min(round(size), sys.maxsize)


@functools.cache
def _default() -> int:
    return min([*_machine_limits(), *_cgroup_limits("/")]) // 2


if sys.platform == "win32":

    def _machine_limits() -> Iterator[int]:
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own length, then the physical memory
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        yield status[1] or _ASSUMED_MEMORY

else:

    def _machine_limits() -> Iterator[int]:
        import resource

        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_space != resource.RLIM_INFINITY:
            yield max(address_space - _mapped_bytes(), address_space // _MIN_PART_OF_ADDRESS_SPACE)


def _mapped_bytes() -> int:
    """The address space that is already taken, much of it by libraries and by the reserves of their allocators."""
    try:
        return int(_read("/proc/self/statm").split()[0]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:  # only Linux has this file
        return 0


def _cgroup_limits(root: str) -> Iterator[int]:
    """The limits of this process's control groups and of their ancestors, any of which may be the one that binds."""
    try:
        memberships = _read(root, "proc/self/cgroup").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:
            mount = "sys/fs/cgroup"
            names = ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mount = "sys/fs/cgroup/memory"
            names = ["memory.limit_in_bytes"]
        else:
            continue
        folders = [folder for folder in path.split("/") if folder]
        for depth in range(len(folders), -1, -1):
            for name in names:
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int(_read(root, mount, *folders[:depth], name))


def _read(*path: str) -> str:
    """Without pathlib, which is slow to import."""
    with open(os.path.join(*path)) as file:
        return file.read()
