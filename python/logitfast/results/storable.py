"""What a kind of model does to be saved, loaded and pickled.

A new kind derives from `Storable`, names itself in `_KIND`, writes `_fields` and `_from_document` with the parts in
`export/format2.py`, and is listed in `KINDS` in `saving.py`. No field may hold a row's values or a timing.
"""

from __future__ import annotations

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from ..sources.source import Settings

if TYPE_CHECKING:
    from ..export.model_file import Document, Fields


class Storable(ABC):
    __slots__ = ()

    _KIND: ClassVar[str]
    """The `kind` in the file."""
    _settings: Settings
    _files: Sequence[str]
    """The files that it was fitted on, which `save` must not replace."""

    @abstractmethod
    def _fields(self) -> Fields:
        """The content of its file."""

    @classmethod
    @abstractmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        """The inverse of `_fields`. Any exception is reported as damage to the file."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `logitfast.load`. The file appears whole or not at all.

        Args:
            path: The file to write or replace.

        Raises:
            DataError: The file cannot be written, or is one that the model was fitted on.

        Example:
            >>> fit.save("model.json")
        """
        from ..export.model_file import write
        from ..export.output import atomic_write

        with atomic_write(path, self._files) as file:
            write(file, self._KIND, self._fields())

    def __reduce__(self) -> tuple[Any, ...]:
        from ..export.model_file import write

        content = io.BytesIO()
        write(content, self._KIND, self._fields())
        return from_pickle, (type(self), content.getvalue(), self._settings)


S = TypeVar("S", bound=Storable)


def from_pickle(kind: type[S], content: bytes, settings: Settings) -> S:
    """Pickles name this function and the class, so both must stay where they are."""
    from ..export.model_file import read, reporting_damage

    document = read(content, "the pickle")
    with reporting_damage("the pickle"):
        return kind._from_document(document, settings)
