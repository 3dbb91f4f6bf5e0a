"""A saved model holds no row's values, and what it still predicts is what the fit did."""

import base64
import json
import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study(rare, seed=0, n=600, label="rare"):
    """Its first `rare` rows are a site of their own, in which everyone has the event."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "y": rng.integers(0, 2, n),
            "income": rng.lognormal(10, 1, n),
            "age": rng.uniform(20, 80, n),
            "site": rng.choice(["b", "c"], n),
            "arm": rng.choice(["p", "q"], n),
        }
    )
    data.loc[: rare - 1, ["site", "y"]] = [label, 1]
    return data


def saved(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return json.loads((tmp_path / "model.json").read_text())


def numbers(value):
    if isinstance(value, dict):
        return numbers(list(value.values()))
    if isinstance(value, list):
        return [x for item in value for x in numbers(item)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.parametrize("label", ["rare", "a baseline"])
@pytest.mark.parametrize("rare", [1, 2, 3])
def test_studies_that_differ_only_in_separated_rows_save_the_same_limits(rare, label, tmp_path):
    documents = []
    for people in [(9e3, 25), (30e3, 27), (15e3, 55)], [(11e3, 30), (35e3, 34), (20e3, 70)]:
        data = study(rare, label=label)
        data.loc[: rare - 1, ["income", "age"]] = people[:rare]
        fit = lf.fit("y ~ site * (income + age)", data)
        document = saved(fit, tmp_path)
        # The first item is a tolerance, from the ordinary rows' spread.
        document["estimate"]["separation"] = [vector for _, vector in document["estimate"]["separation"]]
        documents.append(document)
        loaded = lf.load(tmp_path / "model.json")
        assert loaded.coef_table().equals(fit.coef_table())
        assert np.isnan(loaded.predict(data[:rare])).all()
        np.testing.assert_array_equal(loaded.predict(data[rare:]), fit.predict(data[rare:]))
    for name in "separation", "aliased", "inestimable", "cone":
        first, second = (numbers(document["estimate"][name]) for document in documents)
        np.testing.assert_allclose(first, second, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("label", ["rare", "a baseline"])
def test_levels_with_one_outcome_keep_their_predictions(label):
    data = study(4, label=label)
    data.loc[4:8, ["site", "y"]] = ["z", 1]
    data.loc[9:12, ["site", "y"]] = ["zero", 0]
    fit = lf.fit("y ~ site + arm + age", data)
    predictions = pickle.loads(pickle.dumps(fit)).predict(data)
    assert predictions[:13].tolist() == [1] * 9 + [0] * 4
    np.testing.assert_array_equal(predictions, fit.predict(data))


@pytest.mark.parametrize("label", ["rare", "a baseline"])
@pytest.mark.parametrize(
    "terms",
    [
        "scale(age) + site + I(2 * age)",
        "site + I(age + 1) + age + arm",
        "site + center(age) + age",
        "center(age) + age + site + arm",
        "I(age + 1) + age + site * arm",
    ],
)
def test_a_relation_with_the_constant_does_not_hide_a_level_with_one_outcome(terms, label):
    data = study(30, label=label)
    fit = lf.fit(f"y ~ 0 + {terms}", data)
    predictions = pickle.loads(pickle.dumps(fit)).predict(data)
    assert (predictions[:30] == 1).all()
    np.testing.assert_array_equal(predictions, fit.predict(data))


def test_the_same_holds_for_several_outcomes():
    data = study(30).assign(y=lambda data: np.where(data.site == "rare", 2, data.index % 3))
    fit = lf.fit("y ~ 0 + scale(age) + site + I(2 * age)", data, family="multinomial")
    predictions = pickle.loads(pickle.dumps(fit)).predict(data)
    assert (predictions[:30] == [0, 0, 1]).all()
    np.testing.assert_array_equal(predictions, fit.predict(data))


@pytest.mark.parametrize("terms", ["site + age + income", "age + income + site"])
def test_numbers_that_vary_only_in_separated_rows_are_not_saved(terms, tmp_path):
    aliased = []
    for person in (9e3, 25), (11e3, 30):
        data = study(1).assign(income=2e4, age=40.0)
        data.loc[0, ["income", "age"]] = person
        aliased.append(numbers(saved(lf.fit(f"y ~ 0 + {terms}", data), tmp_path)["estimate"]["aliased"]))
    np.testing.assert_allclose(*aliased, rtol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_a_loaded_model_predicts_as_the_fit_did_or_not_at_all(seed):
    rng, n = np.random.default_rng(seed), 90

    def rows():
        columns = {"g": rng.zipf(1.6, n) % 7, "h": rng.zipf(2, n) % 3, "x": rng.integers(-3, 4, n) + 1000 * (seed % 2)}
        return pd.DataFrame({**columns, "flag": rng.random(n) // 0.96, "y": rng.integers(0, 2, n)})

    data = rows()
    formula = ["y ~ C(g) * x + flag", "y ~ C(g) * C(h) + x", "y ~ 0 + C(g) + C(g):x + C(h) * flag"][seed % 3]
    fit = lf.fit(formula, data)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.coef_table().equals(fit.coef_table())
    assert pickle.dumps(loaded) == pickle.dumps(fit)
    both = pd.concat([data, rows()])
    before, after = (model.predict(both, "logit", unseen="nan") for model in (fit, loaded))
    np.testing.assert_array_equal(after[~np.isnan(after)], before[~np.isnan(after)])
    assert np.isfinite(after[:n]).tolist() == np.isfinite(before[:n]).tolist()
    if "C(g) * C(h)" in formula:
        np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("formula", ["y ~ income + age", "y ~ site * income + poly(age, 3)"])
def test_no_number_in_a_file_is_a_value_of_a_row(formula, tmp_path):
    data = study(3)
    document = saved(lf.fit(formula, data), tmp_path)
    arrays = [np.frombuffer(base64.b64decode(text), "<f8") for text in document["data"]]
    stored = np.concatenate([np.array(numbers(document), float), *arrays])
    assert not np.isin(data[["income", "age"]].to_numpy(), stored).any()
