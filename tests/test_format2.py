"""Model format 2 is frozen: the files in tests/models/format2 load whole, and today's files have their fields."""

import json
import pickle

import logitfast as lf
import numpy as np
import pytest
from format2_kinds import FIXTURES, KINDS, PICKLE, figures, fit_of, new_rows, training_rows
from logitfast.results import saving


def assert_as_expected(model, kind, tolerance=1e-9):
    expected = json.loads((FIXTURES / f"{kind}.expected").read_text())
    assert type(model).__name__ == expected["class"]
    found = figures(model, new_rows(kind))
    for name, want in expected["figures"].items():
        assert found[name]["labels"] == want["labels"], name
        np.testing.assert_allclose(found[name]["values"], want["values"], rtol=tolerance, atol=1e-14, err_msg=name)


def field_names(value):
    """The path to every field, without places in lists."""
    if isinstance(value, dict):
        return {(key, *rest) for key, item in value.items() for rest in {(), *field_names(item)}}
    return set().union(*map(field_names, value)) if isinstance(value, list) else set()


def document(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_loads_whole_and_is_saved_again_with_the_same_fields(kind, tmp_path):
    model = lf.load(FIXTURES / f"{kind}.json")
    assert_as_expected(model, kind)
    assert str(model)

    model.save(tmp_path / "again.json")
    assert field_names(document(tmp_path / "again.json")) == field_names(document(FIXTURES / f"{kind}.json"))
    assert_as_expected(lf.load(tmp_path / "again.json"), kind)


def test_every_kind_of_model_has_a_file_and_a_pickle():
    assert {type(lf.load(FIXTURES / f"{kind}.json")) for kind in KINDS} == set(saving.KINDS)
    pickled = pickle.loads(PICKLE.read_bytes())
    assert set(map(type, pickled.values())) == set(saving.KINDS)
    for kind, model in pickled.items():
        assert_as_expected(model, kind)


def test_every_form_of_a_covariance_have_a_file():
    assert "root" in document(FIXTURES / "many-levels.json")["estimate"]
    assert "off_diagonal" in document(FIXTURES / "slopes-by-level.json")["estimate"]
    assert "inverse" in document(FIXTURES / "plain.json")["estimate"]


@pytest.mark.parametrize("kind", ["transforms", "trials", "splines", "conditional", "multinomial-separated", "ordinal"])
def test_a_file_knows_its_rows(kind):
    loaded = lf.load(FIXTURES / f"{kind}.json")
    rows = training_rows(kind)
    np.testing.assert_allclose(loaded.lr_tests(rows), fit_of(kind).lr_tests(rows), atol=1e-5)
    with pytest.raises(lf.DataError):
        loaded.lr_tests(rows[10:])


def test_a_file_of_an_absorbed_fit_knows_its_rows():
    rows = training_rows("absorbed")
    loaded = lf.load(FIXTURES / "absorbed.json")
    np.testing.assert_allclose(loaded.marginal_effects(rows), fit_of("absorbed").marginal_effects(rows), rtol=1e-5)


def test_coefficients_without_an_error_are_saved_by_their_positions():
    saved = document(FIXTURES / "cluster-dummies.json")
    positions = saved["estimate"]["statistics"]["clustering"]["without_error"]
    assert [saved["terms"][position] for position in positions] == ["Intercept", "g[T.b]", "g[T.c]"]
