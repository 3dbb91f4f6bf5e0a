"""The options of a prediction."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import DataError, listing

KINDS = ("probability", "logit", "odds")


def kept_columns(keep: str | Sequence[str], kind: str) -> list[str]:
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if kind in kept:
        raise DataError(f"the kept column {kind!r} has the name that the predictions take; rename it or leave it out")
    return kept


def is_lenient(kind: str, unseen: str) -> bool:
    if kind not in KINDS:
        raise DataError(f"kind must be one of {listing(KINDS)}, not {kind!r}")
    if unseen not in ("error", "nan"):
        raise DataError(f'unseen must be "error" or "nan", not {unseen!r}')
    return unseen == "nan"
