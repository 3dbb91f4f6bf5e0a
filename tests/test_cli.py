"""The command line: results on stdout, one plain message for bad input, and no input ever replaced."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import CASES
from logitfast.cli import main

COMMAND = [sys.executable, "-m", "logitfast"]


@pytest.fixture(autouse=True)
def folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    Path("parts").mkdir()
    table.to_parquet("parts/0.parquet")
    lf.fit("y ~ x + g", table).save("model.json")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        try:
            got = main(shlex.split(line))
        except SystemExit as stop:
            got = stop.code
        output = capsys.readouterr()
        assert got == status, output.err
        return output

    return run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_demo_is_the_shuttle_example(run):
    case = json.loads((CASES / "textbook/shuttle-date-temperature/case.json").read_text())
    found = {row["term"]: row["coef"] for row in strict(run("demo --format json").out)["coefficients"]}
    assert found == pytest.approx(case["expect"]["params"], rel=1e-8)
    assert run("demo").out.startswith("Logistic regression: distress ~ launch + temp\n")


def test_json_and_csv_hold_the_figures_of_statsmodels(run, table):
    want = smf.logit("y ~ g + x", table).fit(disp=0, tol=1e-12)
    document = strict(run("fit 'y ~ g + x' data.csv --format json --alpha 0.1").out)
    assert [document["llf"], document["aic"], document["nobs"]] == pytest.approx([want.llf, want.aic, 500])
    printed = pd.read_csv(io.StringIO(run("fit 'y ~ g + x' parts --format csv --alpha 0.1").out))
    for got in pd.DataFrame(document["coefficients"]), printed:
        assert list(got.term) == list(want.params.index)
        np.testing.assert_allclose(got[["coef", "std_err"]].T, [want.params, want.bse], rtol=1e-7)
        np.testing.assert_allclose(got[["odds_ratio_lower", "odds_ratio_upper"]], np.exp(want.conf_int(0.1)), 1e-7)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--where 'z > 45' --event 0", {"where": "z > 45", "event": 0}),
        ("--trials w --offset 'log(u)'", {"trials": "w", "offset": "log(u)"}),
        ("--freq-weights w --firth", {"freq_weights": "w", "firth": True}),
        ("--sampling-weights u --link probit", {"sampling_weights": "u", "link": "probit"}),
        ("--cov-type HC3", {"cov_type": "HC3"}),
        ("--cluster site", {"cluster": "site"}),
        ("--start model.json --threads 1 --memory-limit 64MB --no-progress", {}),
    ],
)
def test_each_option_means_what_it_does_in_python(run, table, flags, options):
    printed = run(f"fit 'y ~ x + g' parts {flags} --save out.json")
    assert (printed.out, printed.err) == (f"{lf.fit('y ~ x + g', table, **options)}\n", "")
    assert run("show out.json").out == printed.out


def test_csv_options_reach_fit_report_and_predict(run, table):
    dated = table.assign(day=pd.to_datetime(table.site % 9, unit="D"), x=table.x.mask(table.index == 3), é=table.z)
    dated.to_csv("odd.txt", sep=":", decimal=",", encoding="cp1252", date_format="%d/%m/%y", na_rep="-999")
    flags = "--sep : --decimal , --encoding cp1252 --date-format %d/%m/%y --na-values -999"
    want = lf.fit("y ~ x + é + day", dated)
    assert run(f"fit 'y ~ x + é + day' odd.txt {flags} --save m.json --report r.html").out == f"{want}\n"
    assert "1 with missing values (x 1)" in Path("r.html").read_text()
    run(f"predict m.json odd.txt {flags} -o p.parquet")
    np.testing.assert_allclose(pd.read_parquet("p.parquet").probability, want.predict(dated))


def test_infinite_and_aliased_terms_stay_strict_json_and_warn_on_stderr(run, table):
    table.assign(y=table.y.mask(table.g == "c", 1), twice=2 * table.x).to_csv("hard.csv")
    printed = run("fit 'y ~ x + twice + g' hard.csv --format json")
    rows = {row["term"]: row for row in strict(printed.out)["coefficients"]}
    assert (rows["twice"]["coef"], rows["g[T.c]"]["coef"], rows["g[T.c]"]["p_value"]) == (None, "Infinity", None)
    assert [line.startswith("logitfast: warning: ") for line in printed.err.splitlines()] == [True, True]
    assert "--firth gives finite estimates" in printed.err


def test_labels_that_differ_in_case_are_pointed_out(run, table):
    table.assign(g=table.g.replace("c", "A")).to_csv("cased.csv")
    assert "differ only in letter case" in run("fit 'y ~ g' cased.csv").err


def test_groups_are_all_listed_in_each_format(run, table):
    table = table.assign(y=table.y.mask((table.g == "c") & (table.h == "q"), 0), h=table.h.replace("p", "=1+1"))
    table.to_csv("groups.csv")
    want = smf.logit("y ~ x", table.query("g == 'a' and h == '=1+1'")).fit(disp=0).params.to_numpy()
    groups = strict(run("fit 'y ~ x' groups.csv --by g,h --format json").out)["groups"]
    assert groups[0]["key"] == {"g": "a", "h": "=1+1"}
    assert [row["coef"] for row in groups[0]["coefficients"]] == pytest.approx(want)
    assert [group["reason"] is None for group in groups] == [True] * 5 + [False]
    rows = pd.read_csv(io.StringIO(run("fit 'y ~ x' groups.csv --by g --by h --format csv").out))
    assert (len(rows), rows.h[0], list(rows.coef[:2])) == (12, "'=1+1", pytest.approx(want))
    text = run("fit 'y ~ x' groups.csv --by g,h")
    assert (text.out.count("Intercept"), text.out.count("no fit: ")) == (5, 1)
    assert text.err == "logitfast: warning: no fit for 1 of 6 groups\n"


def test_predictions_go_to_a_file_or_to_stdout(run, table):
    want = smf.logit("y ~ x + g", table).fit(disp=0)
    assert run("predict model.json parts data.csv -o p.parquet --keep site,h --kind logit").out == ""
    scored = pd.read_parquet("p.parquet")
    assert (list(scored), list(scored.site)) == (["site", "h", "logit"], list(table.site) * 2)
    np.testing.assert_allclose(scored.logit, np.tile(want.fittedvalues, 2), atol=1e-8)
    printed = pd.read_csv(io.StringIO(run("predict model.json data.csv --threads 1 --memory-limit 1MB").out))
    np.testing.assert_allclose(printed.probability, want.predict())


def test_an_unseen_level_leaves_no_file_unless_it_may_be_nan(run):
    Path("new.csv").write_text("x,g\n1,a\n1,new\n")
    before = contents()
    assert "--unseen nan" in run("predict model.json new.csv -o p.parquet", 1).err
    assert contents() == before
    run("predict model.json new.csv -o p.parquet --unseen nan")
    assert list(pd.read_parquet("p.parquet").probability.isna()) == [False, True]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit 'y ~ sit' data.csv", 1, "did you mean 'site'?"),
        ("fit 'y ~ x' absent.csv", 1, "absent.csv"),
        ("fit 'h ~ x' data.csv", 1, "as in --event q"),
        ("fit 'y ~ x' data.csv --memory-limit lots", 1, "'lots'"),
        ("fit 'y ~ x' data.csv --by y", 1, "none of the 2 groups has a fit"),
        ("fit 'y ~ x' data.csv --by g --report r.html", 1, "--by makes many"),
        ("fit 'y ~ x' data.csv --save data.csv", 1, "is an input"),
        ("fit 'y ~ x' parts --report r.html --save parts/0.parquet", 1, "is an input"),
        ("fit 'y ~ x' data.csv --start model.json --report ./model.json", 1, "is an input"),
        ("fit 'y ~ x' data.csv --save out --report ./out", 1, "both name"),
        ("fit 'y ~ x' data.csv --report r.html --save absent/m.json", 1, "cannot write absent/m.json"),
        ("fit 'y ~ x' data.csv --save ''", 1, "give the name of a file"),
        ("predict model.json data.csv -o data.csv", 1, "is an input"),
        ("predict model.json data.csv -o p.xlsx", 1, "cannot tell the format"),
        ("predict model.json data.csv --keep id", 1, "no column 'id'"),
        ("show data.csv", 1, "not a logitfast model"),
        ("fit 'y ~ x' data.csv --alpha 5", 2, "between 0 and 0.5"),
        ("fit 'y ~ x'", 2, "required: FILE"),
        ("", 2, "logitfast --help"),
    ],
)
def test_bad_input_gives_one_message_and_changes_no_file(run, line, status, message):
    before, printed = contents(), run(line, status)
    assert (printed.out, printed.err.count("\n"), contents()) == ("", 1, before)
    assert printed.err.startswith("logitfast: error: ")
    assert message in printed.err


def test_predictions_never_replace_the_model(run):
    os.rename("model.json", "model.csv")
    assert "is an input" in run("predict model.csv data.csv -o model.csv", 1).err


@pytest.mark.parametrize(
    ("cells", "mend"),
    [
        (["03/04/2020", "05/06/2020"], "give --date-format %d/%m/%Y or"),
        (["1.234", "2.345"], "with --decimal . or --decimal ,"),
        (["1", "2", "3", "no idea"], "with --na-values 'no idea', or"),
    ],
)
def test_a_message_names_the_flag_that_settles_a_csv_file(run, cells, mend):
    Path("unclear.csv").write_text("y;x\n" + "".join(f"{k % 2};{cell}\n" for k, cell in enumerate(cells)))
    assert mend in run("fit y~x unclear.csv", 1).err


def test_the_manual_lists_every_option_in_the_help(run):
    manual = (Path(__file__).parents[1] / "docs/cli.md").read_text()
    words = " ".join(run(f"{command} --help").out for command in ("", "fit", "predict", "show", "demo")).split()
    assert {word for word in words if word.startswith("--") and word.strip(",.") not in manual} == set()
    assert run("--version").out == f"logitfast {lf.__version__}\n"


def test_fit_and_predict_do_not_import_pandas():
    script = """
import sys
from logitfast.cli import main
assert main(["fit", "y ~ x + g", "data.csv"]) == main(["fit", "y ~ x + g", "parts", "--format", "json"]) == 0
assert main(["predict", "model.json", "data.csv", "-o", "p.parquet", "--keep", "h"]) == 0
print("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.endswith(b"False\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("stop", "want"), [("close", (141, b"")), ("ctrl-c", (130, b"logitfast: error: interrupted\n"))]
)
def test_a_closed_pipe_or_ctrl_c_leaves_no_traceback(table, stop, want):
    pd.concat([table] * 200).to_parquet("long.parquet")  # more predictions than a pipe holds
    with subprocess.Popen(
        [*COMMAND, "predict", "model.json", "long.parquet"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        if stop == "close":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert (process.wait(), process.stderr.read()) == want


def test_results_are_utf8_in_any_locale(table):
    table.assign(g=table.g.replace("c", "ë日")).to_csv("accents.csv")
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*COMMAND, "fit", "y ~ g", "accents.csv"], capture_output=True, check=True, env=environment)
    assert "g[T.ë日]".encode() in done.stdout


def test_a_closed_stdout_is_a_plain_error(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert "stdout is closed" in run("demo", 1).err
