"""Files of other programs, which pandas can load."""

from __future__ import annotations

import os

from ...errors import DataError

# By suffix: what the file is, the line that loads it, and the package that pandas needs for that.
_LOADERS = {
    ".dta": ("a Stata file", "pandas.read_stata({!r})", None),
    ".sav": ("an SPSS file", "pandas.read_spss({!r})", "pyreadstat"),
    ".zsav": ("an SPSS file", "pandas.read_spss({!r})", "pyreadstat"),
    ".sas7bdat": ("a SAS file", "pandas.read_sas({!r}, encoding='infer')", None),
    ".xpt": ("a SAS transport file", "pandas.read_sas({!r}, encoding='latin-1')", None),
    ".xlsx": ("an Excel file", "pandas.read_excel({!r})", "openpyxl"),
    ".xlsm": ("an Excel file", "pandas.read_excel({!r})", "openpyxl"),
    ".xlsb": ("an Excel file", "pandas.read_excel({!r})", "pyxlsb"),
    ".xls": ("an Excel file", "pandas.read_excel({!r})", "xlrd"),
    ".ods": ("an OpenDocument spreadsheet", "pandas.read_excel({!r})", "odfpy"),
    ".json": ("a JSON file", "pandas.read_json({!r})", None),
    ".jsonl": ("a JSON Lines file", "pandas.read_json({!r}, lines=True)", None),
    ".orc": ("an ORC file", "pandas.read_orc({!r})", None),
}
_OTHERS = (".zip", ".rds", ".rdata", ".rda", ".pkl")


def refuse_foreign(name: str) -> None:
    """Raises for a file whose suffix is that of a format which is not read here."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix in _LOADERS:
        kind, line, package = _LOADERS[suffix]
        needs = f" (it needs {package})" if package else ""
        raise DataError(
            f"{name} is {kind}, not Parquet, Arrow or CSV; load it with pandas{needs} and pass the frame, or save that "
            f"with to_parquet: {line.format(name)}"
        )
    if suffix in _OTHERS:
        raise DataError(f"{name} is not a Parquet, Arrow or CSV file; load it and pass the frame, or save it as one")
