"""Opening a saved model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..errors import DataError
from ..export.model_file import read, reporting_damage
from ..sources.source import Settings
from .absorbed import AbsorbedFit
from .conditional import ConditionalFit
from .fit import Fit
from .groups import GroupFits
from .levels import MultinomialFit, OrdinalFit
from .model import Published
from .path import FitPath
from .penalised import PenalisedFit, PenalisedMultinomialFit
from .penalised_groups import PenalisedGroupFits
from .storable import Storable, from_pickle

KINDS: list[type[Storable]] = [
    AbsorbedFit,
    ConditionalFit,
    Fit,
    GroupFits,
    MultinomialFit,
    OrdinalFit,
    Published,
    PenalisedFit,
    PenalisedMultinomialFit,
    PenalisedGroupFits,
    FitPath,
]
"""Every kind of model that a file can hold."""


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. The file is data only: nothing in it is run.

    Args:
        path: The model file.

    Returns:
        An object of the class that was saved, such as a `Fit`.

    Raises:
        DataError: The file cannot be read, is damaged, or needs a newer logitfast.

    Example:
        >>> lf.load("model.json").predict(new_rows)
    """
    name = os.fspath(path)
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror or error}") from error
    document = read(content, name)
    for kind in KINDS:
        if document.kind == kind._KIND:
            with reporting_damage(name):
                return kind._from_document(document, Settings())
    raise DataError(f"{name} holds a kind of model, {document.kind!r}, that this version lacks; upgrade logitfast")


def unpickle(content: bytes, settings: Settings) -> Fit:
    """Pickles in format 1 name this function."""
    return from_pickle(Fit, content, settings)
