"""The part of a result that says why it lacks a member of `Fit`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NoReturn

from ..errors import NoInferenceError
from .fit import Fit


class ExplainsAbsence(ABC):
    """Asking for such a member is an `AttributeError` that gives the reason, and what to use instead."""

    __slots__ = ()

    @abstractmethod
    def _why_absent(self, name: str) -> str:
        """The message for a member of `Fit` that this class lacks."""

    if not TYPE_CHECKING:  # a type checker should still see that these are absent

        def __getattr__(self, name: str) -> NoReturn:
            if not name.startswith("_") and hasattr(Fit, name):
                raise NoInferenceError(self._why_absent(name))
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)
