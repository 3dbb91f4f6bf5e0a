import contextlib
import random
import string

import logitfast as lf
import numpy as np
import pytest
from conftest import make_table

DATA = make_table(120)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ zz", "no column 'zz'; did you mean 'z'"),
        ("y ~ x - zz", "no column 'zz'"),
        ("y + x", "response ~ terms"),
        ("y ~ x +", r"ends where a column should follow \(position 7\)"),
        ("y ~ x z", r"position 6"),
        ("y ~ (x", r"\) should follow"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "close the backtick"),
        ("y ~ x ** 2", r"write I\(x \*\* 2\)"),
        ("y ~ g + x^2", r"write I\(x \*\* 2\)"),
        ("y ~ x > 0", r"in I\(\.\.\.\)"),
        ("y ~ 0", "no terms"),
        ("y ~ x + y", "also a predictor"),
        ("y ~ sin(x)", "no function 'sin'"),
        ("y ~ x - offset(u)", "a term of its own"),
        ("y ~ poly(x, 0)", "degree must be"),
        ("y ~ log(poly(x, 2))", "inside another"),
        ("y ~ I(__import__('os').getpid())", "cannot stand here|not a"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ I([x for x in z])", "not a"),
        ("y ~ I(lambda: 1)", "cannot stand here"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(lf.FormulaError, match=message):
        lf.fit(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ x", DATA[:0], {}, "empty"),
        ("y ~ x", DATA.assign(x=np.nan), {}, "120 miss a value in 'x'"),
        ("y ~ x", DATA, {"where": "z > 500"}, "leaves out 120"),
        ("y ~ x", DATA.assign(y=1), {}, "only one outcome"),
        ("y ~ x", DATA.assign(y=DATA.y + 1), {}, "holds 1 and 2.*event="),
        ("y ~ x", DATA, {"event": 2}, "not a label"),
        ("y ~ x", DATA, {"event": np.array([0, 1])}, "not a label"),
        ("g ~ x", DATA, {}, "two outcomes.*'a', 'b', 'c'"),
        ("site ~ x", DATA, {}, "trials="),
        ("site ~ x", DATA, {"trials": "w"}, "must count the successes"),
        ("I(y / 2) ~ x", DATA, {"trials": "w"}, "must count the successes"),
        ("y ~ x", DATA, {"freq_weights": "-w"}, "negative in row 0"),
        ("y ~ x", DATA.assign(x=DATA.x.mask(DATA.index == 9, np.inf)), {}, "'x' is infinite in row 9"),
        ("y ~ log(x)", DATA, {}, r"'log\(x\)' is not a finite number in row 1"),
        ("y ~ scale(log(x))", DATA, {}, r"log\(x\).* is not a finite number in row 1"),
        ("y ~ log(g)", DATA, {}, "'g' holds text"),
        ("y ~ C(g, ref='d')", DATA, {}, "no level 'd'"),
        ("y ~ g", DATA.assign(g="a"), {}, "one level"),
        ("y ~ poly(w, 3)", DATA, {}, "distinct values"),
        ("y ~ x", {"y": [0, 1, 0], "x": [1, 2]}, {}, "differ in length"),
        ("y ~ x", {"y": [0, 1], "x": [1, "a"]}, {}, "'x' is not a column of one type"),
        ("y ~ x", DATA, {"where": "g == 1"}, "only one is text"),
        ("y ~ x", DATA, {"link": "log"}, "link must be"),
        ("y ~ x", 5, {}, "type int"),
    ],
)
def test_bad_data_is_explained(formula, data, options, message):
    with pytest.raises(lf.DataError, match=message):
        lf.fit(formula, data, **options)


@pytest.mark.parametrize(
    ("where", "mend"),
    [("g = 'a'", "=="), ("z > 40 AND x > 0", "& and |"), ("z > 40 && x > 0", "& and |"), ("z > 2020-01-05", "quotes")],
)
def test_a_slip_in_where_gets_its_mend(where, mend):
    with pytest.raises(lf.FormulaError) as caught:
        lf.fit("y ~ x", DATA, where=where)
    assert mend in str(caught.value).splitlines()[0]


def test_too_many_coefficients_are_refused_with_the_widest_term():
    rows = np.arange(200_000)
    data = {"y": rows % 2, "x": rows / 7, "id": rows, "a": rows % 200, "b": rows % 199}
    for formula, term in [("y ~ x + C(id)", r"C\(id\)"), ("y ~ C(a) * C(b)", r"C\(a\):C\(b\)")]:
        with pytest.raises(lf.LogitfastError, match=rf"16,384 coefficients.*'{term}'"):
            lf.fit(formula, data)
    with pytest.raises(lf.LogitfastError, match="memory_limit"):
        lf.fit("y ~ C(a) + C(b)", data, memory_limit="1MB")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (f"({' + '.join(string.ascii_lowercase.replace('y', 'Y'))}) ** 26", "16,384"),
        (" * ".join(f"v{k}" for k in range(40)), "16,384"),
        ("x + " * 250_000 + "x", "1 MB"),
        ("(" * 101 + "x" + ")" * 101, "deeper than 100"),
        ("abs(" * 101 + "x" + ")" * 101, "deeper than 100"),
        ("I(" + "-" * 50_000 + "x)", "deeper than 100"),
        ("I(" + "x ** " * 10_000 + "x)", "deeper than 100"),
        ("I(" + "x | " * 200_000 + "x)", "50,000 parts"),
        ("I('" + "\\'" * 200_000 + ")", "never closed"),
    ],
    ids=range(9),
)
def test_a_huge_formula_is_refused(terms, message):
    with pytest.raises(lf.FormulaError, match=message):
        lf.fit(f"y ~ {terms}", DATA)


@pytest.mark.parametrize(
    "terms",
    ["(" * 100 + "u" + ")" * 100, "abs(" * 100 + "u" + ")" * 100, f"I(({' + '.join('u' * 200)}) / 200)"],
    ids=len,
)
def test_a_formula_within_the_limits_is_fitted(terms):
    np.testing.assert_allclose(lf.fit(f"y ~ {terms}", DATA).params, lf.fit("y ~ u", DATA).params, rtol=1e-10)


PIECES = [*"xzugwy.01+-*/:^~()[],'\"`<>=&|%\\\n\0é\ud800²_", "**", " in ", " not ", "1e999", "0x1", "1j", "True", "_0_"]
PIECES += ["I(", "C(", "log(", "poly(", "bs(", "scale(", "ref=", "df=", "knots=[", "Treatment(", "'a'", "f'{x}'", " "]
SEEDS = ["y ~ x * C(g, ref='b') + poly(z, 2)", "I(x > 0 & g in ['a']) ~ (u + h) ** 2 - 1", "y ~ bs(u, knots=[1]) / h"]


@pytest.mark.filterwarnings("ignore::logitfast.DataWarning")
@pytest.mark.filterwarnings("ignore::logitfast.AliasWarning", "ignore::logitfast.SeparationWarning")
@pytest.mark.parametrize("seed", range(6))
def test_any_text_is_fitted_or_refused(seed, rounds=400):
    rng, fitted = random.Random(seed), 0
    for _ in range(rounds):
        texts = [SEEDS[seed % 3], "z > 40 | g == 'a'"]
        for _ in range(rng.randint(1, 3)):
            text = texts[which := int(rng.random() < 0.3)]
            at = rng.randrange(len(text))
            texts[which] = text[:at] + rng.choice(PIECES) + text[at + rng.randrange(3) :]
        with contextlib.suppress(lf.LogitfastError):
            fitted += len(lf.fit(texts[0], DATA, where=texts[1]).predict(DATA, unseen="nan")) == len(DATA)
    assert 0 < fitted < rounds
