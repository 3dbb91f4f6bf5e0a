"""A literal means what the user meant by it, in every role."""

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import assert_equal_fits, make_table

DOSES = np.array([0.1, 0.2, 0.3, 0.7])
DATA = make_table(400).assign(
    dose=lambda t: DOSES[t.site % 4], seen=pd.date_range("2023-03-01", periods=400, freq="h", tz="America/New_York")
)
NARROW = DATA.astype({"dose": "float32"})


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return lf.load(tmp_path / "model")


@pytest.mark.parametrize("test", ["dose <= 0.3", "0.7 > dose", "dose in [0.1, 0.7]", "abs(dose) != 0.2"])
def test_float32_compares_like_the_numbers_that_it_was_made_from(test, tmp_path):
    assert_equal_fits(lf.fit("y ~ x", NARROW, where=test), lf.fit("y ~ x", DATA, where=test))
    assert_equal_fits(lf.fit(f"I({test}) ~ x", NARROW), lf.fit(f"I({test}) ~ x", DATA))
    narrow, wide = lf.fit(f"y ~ I({test})", NARROW), lf.fit(f"y ~ I({test})", DATA)
    for rows in NARROW, DATA:
        np.testing.assert_allclose(reloaded(narrow, tmp_path).predict(rows), wide.predict(DATA))


def test_a_model_of_float64_takes_float32(tmp_path):
    fit = lf.fit("y ~ I(dose <= 0.3)", DATA)
    np.testing.assert_allclose(reloaded(fit, tmp_path).predict(NARROW), fit.predict(DATA))


def test_float32_levels_print_and_are_found_as_written(tmp_path):
    narrow, wide = lf.fit("y ~ C(dose, ref=0.2)", NARROW), lf.fit("y ~ C(dose, ref=0.2)", DATA)
    assert_equal_fits(narrow, wide)
    for model in reloaded(narrow, tmp_path), lf.Model.from_params(narrow.params.to_dict()):
        for rows in NARROW, DATA:
            np.testing.assert_allclose(model.predict(rows), wide.predict(DATA))


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_a_date_is_in_the_time_zone_of_its_column(zone, tmp_path):
    data = DATA.assign(seen=DATA.seen.dt.tz_convert(zone))
    late = data.seen >= "2023-03-13"
    assert lf.fit("y ~ x", data, where="seen >= '2023-03-13'").nobs == late.sum()
    assert lf.fit("y ~ x", data, where="seen >= '2023-03-13T00:00Z'").nobs == (data.seen >= "2023-03-13T00:00Z").sum()
    fit, want = lf.fit("y ~ I(seen >= '2023-03-13')", data), lf.fit("y ~ late", data.assign(late=late))
    for model in reloaded(fit, tmp_path), lf.Model.from_params(fit.params.to_dict()):
        np.testing.assert_allclose(model.predict(data), want.predict({"late": late}))


def test_a_level_is_found_in_the_time_zone_of_its_column():
    fit = lf.fit("y ~ C(day, ref='2023-03-02')", DATA.assign(day=DATA.seen.dt.normalize()))
    assert fit.params.index[1] == "C(day, ref='2023-03-02')[T.2023-03-01 00:00:00-05:00]"


@pytest.mark.parametrize("test", ["seen > 2023-11-15", "seen > 2023", "x < seen", "seen in [1, 2]"])
def test_a_date_against_a_number_is_refused(test):
    with pytest.raises(lf.DataError, match="'seen' holds dates"):
        lf.fit("y ~ x", DATA, where=test)


@pytest.mark.parametrize("role", ["where", "cluster", "offset", "trials", "freq_weights", "sampling_weights"])
@pytest.mark.parametrize("text", ["~site", "I(~site)"])
def test_logic_on_a_number_other_than_zero_or_one_is_refused(role, text):
    with pytest.raises(lf.LogitfastError, match="~"):
        lf.fit("y ~ x", DATA, **{role: text})


def test_logic_takes_zeros_and_ones():
    assert lf.fit("y ~ x", DATA.assign(out=DATA.site % 2), where="~out").nobs == (DATA.site % 2 == 0).sum()


def test_names_may_hold_combining_marks():
    fit = lf.fit("y ~ आयु + log(น้ำ)", DATA.assign(**{"आयु": DATA.x, "น้ำ": DATA.u}), where="आयु > -2")
    np.testing.assert_allclose(fit.params, lf.fit("y ~ x + log(u)", DATA, where="x > -2").params)


@pytest.mark.parametrize("labels", [DATA.z.round(2).astype(str), DATA.site.astype(str).where(DATA.index != 5, " ")])
def test_numbers_as_text_are_refused(labels, tmp_path):
    data = DATA.assign(total=labels)
    data.to_parquet(tmp_path / "a.parquet")
    for source in data, tmp_path / "a.parquet":
        with pytest.raises(lf.DataError, match=r"'total' is text that holds numbers.*C\(total\)"):
            lf.fit("y ~ total", source)


@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
def test_codes_and_declared_factors_of_numbers_are_levels():
    halves = (DATA.site / 2).astype(str)
    data = DATA.assign(code=DATA.site.astype(str), half=halves, declared=pd.Categorical(halves))
    assert [len(lf.fit(f"y ~ {term}", data).params) for term in ("code", "C(half)", "declared")] == [25] * 3


def test_a_label_that_never_occurs_gives_a_warning():
    with pytest.warns(lf.DataWarning, match="never holds 'd'"):
        lf.fit("y ~ x", DATA, where="g != 'd'")
    with pytest.raises(lf.DataError, match="never holds 'B', but it holds 'b'"):
        lf.fit("y ~ x", DATA, where="g in ['a', 'B']")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("memory_limit", [None, 20_000])
def test_a_comparison_may_not_split_lookalikes(memory_limit, tmp_path):
    data = DATA.assign(status=np.where(DATA.y == 1, np.where(DATA.index > 390, "Died ", "Died"), "Alive"))
    data.to_parquet(path := tmp_path / "a.parquet", row_group_size=50)
    with pytest.raises(lf.DataError, match="both 'Died' and 'Died '"):
        lf.fit("I(status == 'Died') ~ x", path, memory_limit=memory_limit)
    both = lf.fit("I(status in ['Died', 'Died ']) ~ x", path, memory_limit=memory_limit)
    assert_equal_fits(both, lf.fit("y ~ x", DATA))


@pytest.mark.filterwarnings("error")
def test_labels_are_found_in_partitions_that_are_not_read(tmp_path):
    pq.write_to_dataset(pa.table(DATA[["y", "x", "g"]]), tmp_path, partition_cols=["g"])
    assert lf.fit("y ~ x", tmp_path, where="g != 'a'").nobs == (DATA.g != "a").sum()
    with pytest.raises(lf.DataError, match="never holds 'B'"):
        lf.fit("y ~ x", tmp_path, where="g in ['a', 'B']")
