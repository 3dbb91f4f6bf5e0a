"""The cases in tests/cases: each folder has data and a case.json with the formula and what the fit must give."""

import json
import warnings

import logitfast as lf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from conftest import CASES

READERS = {".csv": pa.csv.read_csv, ".parquet": pq.read_table, ".arrow": lambda p: pa.ipc.open_stream(p).read_all()}


def in_slices(table):
    return pa.concat_tables([table[:3], table[3:3], table[3:10], table[10:]])


FORMS = {"file": None, "arrow": lambda t: t, "slices": in_slices, "pandas": pa.Table.to_pandas, "polars": pl.from_arrow}


def examples():
    """Each case in each form. Data frames would give a dictionary another meaning, so they leave those cases out."""
    for folder in sorted(path.parent for path in CASES.rglob("case.json")):
        [path] = folder.glob("data.*")
        table = READERS[path.suffix](path)
        coded = any(map(pa.types.is_dictionary, table.schema.types))
        for form, convert in FORMS.items():
            if not (coded and form in ("pandas", "polars")):
                yield pytest.param(folder, convert(table) if convert else path, id=f"{folder.name}-{form}")


def assert_close(got, want, rtol, atol=0.0):
    if isinstance(want, dict):
        assert list(got.keys()) == list(want)
        got, want = pd.Series(got), list(want.values())
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol=rtol, atol=atol)


def assert_refused(expected, call, *args, **options):
    with pytest.raises(getattr(lf, expected["error"])) as caught:
        call(*args, **options)
    assert [word for word in expected.get("mentions", []) if word not in str(caught.value)] == []


@pytest.mark.parametrize(("folder", "data"), list(examples()))
def test_the_case_holds(folder, data):
    case = json.loads((folder / "case.json").read_text())
    options, rtol = case.get("options", {}), case.get("rtol", 1e-7)
    if "error" in case:
        assert_refused(case, lf.fit, case["formula"], data, **options)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = lf.fit(case["formula"], data, **options)
    assert {warning.category.__name__ for warning in caught} == {case.get("warns")} - {None}
    for name, want in case.get("expect", {}).items():
        assert_close(getattr(fit, name), want, rtol)
    for check in case.get("checks", []):
        got = eval(check["expr"], {"fit": fit, "data": data, "lf": lf, "np": np})
        assert_close(got, check["value"], check.get("rtol", rtol), check.get("atol", 0.0))
    if "error" in (new := case.get("predict", {})):
        assert_refused(new, fit.predict, pa.table(new["data"]))
    elif new:
        assert_close(fit.predict(pa.table(new["data"])), new["expect"], rtol)
