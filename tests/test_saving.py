import base64
import contextlib
import copy
import hashlib
import json
import pickle
import random

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from model_kinds import KINDS, MODELS, figures, fit_of, new_rows, rows_for, training_rows

FORMAT_1 = MODELS / "format1"
TABLE = training_rows()
NEW = new_rows()


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_or_pickled_fit_gives_the_same_bits(kind, tmp_path):
    fit, rows = fit_of(kind, TABLE), rows_for(kind, NEW)
    fit.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    for restored in (lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert repr(figures(restored, rows)) == repr(figures(fit, rows))
        assert (str(restored), restored.event, dict(restored.missing)) == (str(fit), fit.event, dict(fit.missing))
        assert restored.trace.empty
        restored.save(tmp_path / "again.json")
        assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


# The figures that 0.1.0 took from the normal distribution under clusters, or gave for a term that adds no rank.
CORRECTED = {
    "clustered": {"coef_table": np.s_[:, 4:], "totals": 3, "wald_tests": np.s_[:, 2], "predict_interval": np.s_[:, 1:]},
    "aliased": {"wald_tests": 0},
    "transforms": {"wald_tests": 1},
}


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_still_load(kind):
    fit, expected = lf.load(FORMAT_1 / f"{kind}.json"), json.loads((FORMAT_1 / f"{kind}.expected").read_text())
    assert list(fit.params.index) == expected.pop("terms")
    corrected = CORRECTED.get(kind, {})
    for name, got in figures(fit, rows_for(kind, NEW)).items():
        want = np.array(expected[name])
        if name in corrected:
            want[corrected[name]] = np.array(got)[corrected[name]]
        np.testing.assert_allclose(got, want, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_format_1_can_be_saved_again(kind):
    old, rows = lf.load(FORMAT_1 / f"{kind}.json"), rows_for(kind, NEW)
    assert len(old.trace) > 0
    assert repr(figures(pickle.loads(pickle.dumps(old)), rows)) == repr(figures(old, rows))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("sampled", "clustered", "group")])
def test_a_file_of_format_1_knows_its_rows(kind):
    data = (rows_for(kind, TABLE), TABLE.y, {"freq_weights": TABLE.w}) if kind in ("arrays", "sparse") else TABLE
    old = lf.load(FORMAT_1 / f"{kind}.json")
    for fit in old, pickle.loads(pickle.dumps(old)):
        np.testing.assert_allclose(fit.lr_tests(data), fit_of(kind, TABLE).lr_tests(data), atol=1e-5)


def test_pickles_of_format_1_still_open():
    old = pickle.loads((FORMAT_1 / "models.pickle").read_bytes())
    np.testing.assert_allclose(old["fit"].params, [-1.0097690506806938, -0.07908353572368149], rtol=1e-12)
    np.testing.assert_allclose(old["groups"]["a"].params, [-0.40567697033779526, 0.017586866299130102], rtol=1e-12)
    assert old["groups"].status().reason.notna().tolist() == [False, False, True]
    assert old["groups"].coef_table().shape == (6, 7)
    assert old["published"].predict({"x": [2], "g": ["b"]}, "logit").tolist() == [2]


@pytest.mark.parametrize("kind", KINDS)
def test_equal_fits_give_equal_files(kind):
    first, second = fit_of(kind, TABLE), fit_of(kind, TABLE)
    second.cov_params()
    assert pickle.dumps(first) == pickle.dumps(second)


def test_a_factor_with_many_levels_is_saved_by_its_root(tmp_path):
    rng, n, levels = np.random.default_rng(0), 40_000, 1000
    data = pd.DataFrame({"y": rng.integers(0, 2, n), "x": rng.normal(size=n), "g": rng.integers(0, levels, n)})
    fit = lf.fit("y ~ x + C(g)", data)
    fit.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 200 * levels
    loaded = lf.load(tmp_path / "model.json")
    assert loaded.coef_table().equals(fit.coef_table())
    assert loaded.cov_params().equals(fit.cov_params())


def test_a_loaded_fit_knows_its_rows(tmp_path):
    fit = fit_of("transforms", TABLE)
    fit.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert loaded.lr_tests(TABLE).equals(fit.lr_tests(TABLE))
    with pytest.raises(lf.DataError):
        loaded.lr_tests(TABLE[1:])


def test_awkward_names_and_labels_round_trip():
    labels = TABLE.g.map({"a": "inf", "b": 'é"\n', "c": "\U0001f600"})
    data = TABLE.assign(float=labels, **{"my w": TABLE.w, "": TABLE.u}, big=TABLE.w + 2**60)
    fit = lf.fit("y ~ float + C(big) + `my w`:x", data, freq_weights="my w", offset="")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict(data))


def signed(document):
    fields = {name: value for name, value in document.items() if name not in ("sha256", "data")}
    content = json.dumps(fields, sort_keys=True).encode() + b"".join(map(base64.b64decode, document.get("data", [])))
    return json.dumps({**document, "sha256": hashlib.sha256(content).hexdigest()})


PLAIN = (FORMAT_1 / "plain.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        (PLAIN[:-20], "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "not a logitfast model"),
        (PLAIN.replace('"version": 1', '"version": 3'), "version 3.*upgrade"),
        (signed({**json.loads(PLAIN), "version": 0}), "not a logitfast model"),
        (signed({**json.loads(PLAIN), "version": 2, "kind": "forest"}), "forest.*upgrade"),
        (PLAIN.replace('"n_missing": 1', '"n_missing": 2'), "checksum"),
        (signed({**json.loads(PLAIN), "formula": "y ~ x + I(__import__('os'))"}), "no function '__import__'"),
    ],
    ids=range(9),
)
def test_a_damaged_or_newer_file_is_named(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(lf.DataError, match=rf"model\.json.*{message}"):
        lf.load(tmp_path / "model.json")


def test_reformatting_a_file_does_no_harm(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(PLAIN), indent=2, sort_keys=True))
    assert str(lf.load(tmp_path / "model.json")) == str(lf.load(FORMAT_1 / "plain.json"))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD = [None, True, -1, 0, 1, 2, 10**9, 2**70, 0.5, -1e308, "", "a", [], [[]], [0], [0, 0], {}, {"float": "nan"}]
ODD += [{"float": "inf"}]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_an_altered_file_with_a_right_checksum_works_or_is_refused(kind, version, tmp_path, rounds=25):
    rng, path, refused = random.Random(kind), tmp_path / "model.json", 0
    fit_of(kind, TABLE).save(path)
    text = (FORMAT_1 / f"{kind}.json" if version == 1 else path).read_text()
    for _ in range(rounds):
        document = json.loads(text)
        data = document.pop("data", [])
        holder, key = rng.choice([*places(document), *((document, name) for name in document)])
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(ODD)
        path.write_text(signed({**document, "data": data}))
        try:
            fit = lf.load(path)
        except lf.DataError:
            refused += 1
            continue
        with contextlib.suppress(lf.LogitfastError):
            assert str(fit)
            assert len(figures(fit, rows_for(kind, NEW))["predict"]) == len(NEW)
    assert refused > 0
