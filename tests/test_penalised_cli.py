"""Penalised fits and paths from the command line."""

import io

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from test_cli import folder, run, strict  # noqa: F401

# ruff: noqa: F811


def read(output):
    return pd.read_csv(io.StringIO(output.out))


def test_a_penalised_fit_prints_saves_and_predicts(run, table):
    want = lf.fit("y ~ x + z + g", table, penalty=0.02, l1_ratio=0.5, standardize=False, unpenalized=["z"])
    line = "fit 'y ~ x + z + g' parts --penalty 0.02 --l1-ratio 0.5 --no-standardize --unpenalized z"
    assert run(f"{line} --save fit.json").out == run("show fit.json").out == f"{want}\n"
    assert read(run(f"{line} --format csv")).set_index("term").coef.to_dict() == pytest.approx(want.params.to_dict())
    found = strict(run("show fit.json --format json").out)
    assert (found["penalty"], found["nonzero"], found["unpenalized"]) == (0.02, len(want.selected), ["z"])
    np.testing.assert_allclose(read(run("predict fit.json data.csv")).probability, want.predict(table))


def test_a_path_prints_and_lets_a_fit_be_picked(run, table):
    want = lf.fit_path("y ~ x + z + g", table, folds=4, seed=3)
    assert run("path 'y ~ x + z + g' parts --folds 4 --seed 3 --save path.json").out == f"{want}\n"
    pd.testing.assert_frame_equal(read(run("show path.json --format csv")), want.cv_table())
    found = strict(run("show path.json --format json").out)
    assert found["fits"][found["one_se"]]["penalty"] == want.one_se.penalty
    assert run("show path.json --pick 7").out == f"{want[7]}\n"
    for pick, fit in ("", want.best), ("--pick one_se", want.one_se):
        np.testing.assert_allclose(read(run(f"predict path.json data.csv {pick}")).probability, fit.predict(table))


def test_a_path_takes_penalties_and_a_column_of_folds_or_none(run):
    assert "Folds:            2, as given" in run("path 'y ~ x' data.csv --folds h").out
    table = read(run("path 'y ~ x' data.csv --folds none --penalties 9,0.01 --format csv --save path.json"))
    assert table.to_dict("list") == {"penalty": [9, 0.01], "nonzero": [0, 1]}
    assert "from 0 to 1" in run("predict path.json data.csv", 1).err


def test_penalised_groups_print_in_each_format(run, table):
    want = lf.fit_groups("y ~ x + g", table, by="h", penalty=0.02)
    assert "h = q (nobs" in run("fit 'y ~ x + g' data.csv --by h --penalty 0.02 --save groups.json").out
    np.testing.assert_allclose(read(run("show groups.json --format csv")).coef, want.params)
    assert [group["key"] for group in strict(run("show groups.json --format json").out)["groups"]] == [
        {"h": "p"},
        {"h": "q"},
    ]
    np.testing.assert_allclose(read(run("predict groups.json data.csv")).probability, want.predict(table))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit 'y ~ x' data.csv --l1-ratio 1", "--penalty 0.01"),
        ("fit 'y ~ x' data.csv --penalty 1 --report page.html", "standard errors"),
        ("path 'y ~ x' data.csv --save data.csv", "data.csv"),
        ("show model.json --pick best", "holds no path"),
    ],
)
def test_mistakes_are_explained(run, line, words):
    assert words in run(line, 1).err
