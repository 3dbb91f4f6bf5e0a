"""A progress bar for long readings."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator

from .reader import Batch

DELAY_SECONDS = 1.0


def track(batches: Iterable[Batch], total_rows: int | None, label: str, progress: bool | None) -> Iterator[Batch]:
    """The same batches, with a bar on stderr once they have taken a second. None shows it only where someone looks."""
    if progress is None:
        progress = _watched()
    if not progress:
        yield from batches
        return
    due = time.monotonic() + DELAY_SECONDS
    done = 0
    bar = None
    try:
        for batch in batches:
            yield batch
            done += batch.table.num_rows
            if bar is not None:
                bar.update(batch.table.num_rows)
            elif time.monotonic() >= due:
                from tqdm import tqdm

                bar = tqdm(desc=label, total=total_rows, initial=done, unit=" rows", unit_scale=True, leave=False)
    finally:
        if bar is not None:
            bar.close()


def _watched() -> bool:
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
