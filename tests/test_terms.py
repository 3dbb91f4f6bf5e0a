"""What tests and tables say of terms that are absorbed by others, that are not nested, or that interact."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(np.arange(12), 60), "x": rng.normal(size=720), "y": rng.integers(0, 2, 720)})
    # Only the first three people change between "early" and "late"; "night" is a matter of the person.
    shift = np.where(table.id < 3, rng.choice(["early", "late"], 720), np.where(table.id < 8, "early", "night"))
    return table.assign(female=table.id % 2, shift=shift)


@pytest.mark.filterwarnings("ignore::logitfast.AliasWarning")
def test_wald_tests_do_not_depend_on_which_column_is_aliased(people):
    fit = lf.fit("y ~ female + shift + C(id)", people)
    tests = fit.wald_tests()
    assert list(tests.df) == list(fit.lr_tests(people).df) == [0, 1, 9]
    assert list(tests.p_value.isna()) == [True, False, False]
    renumbered = lf.fit("y ~ C(id) + shift + female", people.assign(id=(people.id * 7 + 3) % 12))
    assert_allclose(renumbered.wald_tests().loc[tests.index], tests, rtol=1e-6)


@pytest.mark.parametrize("smaller_form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("larger_form", [np.asarray, sparse.csr_array])
def test_array_fits_are_nested_only_by_equal_columns(people, larger_form, smaller_form):
    X = people[["x", "female"]].to_numpy()
    larger = lf.fit_arrays(larger_form(X), people.y)
    smaller = lf.fit_arrays(smaller_form(X[:, 1:]), people.y)
    assert larger.lr_test(smaller)["chi2"] == pytest.approx(smaller.deviance - larger.deviance)
    same_counts = people.groupby("y").female.transform(lambda values: np.roll(values, 1)).to_numpy(float)
    with pytest.raises(lf.DataError, match="not nested"):
        larger.lr_test(lf.fit_arrays(smaller_form(same_counts[:, None]), people.y))


def test_summary_has_odds_ratios_only_where_they_mean_something(people):
    text = lf.fit("y ~ bs(id, df=4) + x * female", people).summary()
    plain, interactions = (
        next(part for part in text.split("\n\n") if heading in part.partition("\n")[0])
        for heading in ("  odds ratio", "ratio of odds ratios")
    )
    assert [line.split()[0] for line in plain.splitlines()[2:]] == ["x", "female"]
    assert [line.split()[0] for line in interactions.splitlines()[2:]] == ["x:female"]


def test_printed_results_escape_control_characters(people):
    event = "yes\x1b[2J"
    table = people.assign(**{"y": np.where(people.y, event, "no"), "by\x1b[2J": people.female})
    fit = lf.fit("y ~ x", table, event=event)
    for result in fit, fit.classification(table), lf.fit_groups("y ~ x", table, by="by\x1b[2J", event=event):
        assert "\x1b" not in str(result) + repr(result)


def test_summary_counts_the_separated_rows(people):
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + C(id)", people.assign(y=people.y.where(people.id != 5, 1)))
    assert "60, predicted perfectly" in fit.summary()


def test_slopes_within_levels_are_plain_odds_ratios(people):
    assert "ratio of odds ratios" not in lf.fit("y ~ shift / x", people).summary()
