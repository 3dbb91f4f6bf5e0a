"""The result of `fit_groups` with a penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Self

from ..sources.source import Settings
from .groups import GroupFits
from .penalised import no_inference, penalised_fit

if TYPE_CHECKING:
    from ..export.model_file import Document, Fields


class PenalisedGroupFits(GroupFits):
    """Each group's `PenalisedFit` by its key.

    Example:
        >>> fits = lf.fit_groups("churned ~ age + plan", customers, by="region", penalty=0.01, l1_ratio=1)
        >>> fits["north"].selected
    """

    _KIND = "penalised_groups"

    def _fields(self) -> Fields:
        from ..export.groups_file import groups_fields
        from ..export.penalised_file import fit_fields

        return groups_fields(self._groups, fit_fields)

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export.groups_file import read_groups
        from ..export.penalised_file import read_fit

        return cls(read_groups(document.fields, read_fit), settings)

    def _result(self, record: Any) -> Any:
        return penalised_fit(record, self._settings, self._files)

    def coef_table(self, alpha: float = 0.05) -> NoReturn:
        """Refused, since penalised coefficients have no errors. `params` has them all.

        Args:
            alpha: Not used.

        Raises:
            NoInferenceError: Always.
        """
        raise no_inference("coef_table")
