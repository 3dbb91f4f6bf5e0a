import random

import formulaic
import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import assert_equal_fits, make_table
from logitfast import _core

DATA = make_table(1500).assign(k=lambda t: t.site % 3)
ATOMS = ["x", "z", "g", "h", "C(k)", "log(u)", "I(x ** 2)", "center(z)", "scale(u)", "poly(x, 2)", "bs(z, df=4)"]
ignore_rank = pytest.mark.filterwarnings("ignore::logitfast.AliasWarning", "ignore::logitfast.SeparationWarning")


def design(fit, data):
    """The columns that the core builds, as the linear predictors of unit coefficients."""
    opened, encoding = fit._open(data, fit._settings, None), fit._record.encoding
    problem = _core.Problem(encoding.blueprint(), {}, "logit")
    frame = opened.source.frame(opened.layout.columns, opened.layout.screens[0])
    units = np.eye(len(encoding.names)).tolist()
    columns = [_core.Scored(problem, unit).predict(frame, "logit", False) for unit in units]
    return pd.DataFrame(dict(zip(encoding.names, columns, strict=True)))


def assert_as_formulaic(terms, theirs=None):
    want = formulaic.model_matrix(theirs or terms, DATA, context={"np": np})
    got = design(lf.fit(f"y ~ {terms}", DATA), DATA)
    assert theirs or list(got) == list(want), terms
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9, err_msg=terms)


def random_terms(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    left, right = random_terms(rng, depth - 1), random_terms(rng, depth - 1)
    if rng.random() < 0.1:
        return f"({' + '.join(rng.sample(ATOMS, 3))}) ** 2"
    text = f"{left} {rng.choice('+++::*/')} {right}"
    return f"({text})" if rng.random() < 0.5 else text


@ignore_rank
@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_give_the_names_and_columns_of_formulaic(seed):
    rng = random.Random(seed)
    assert_as_formulaic(random_terms(rng, 2) + rng.choice(["", "", " - 1", " + 0", " + u - g", " + g:h"]))


@ignore_rank
@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "0 + g + h",
        "-1 + g:h + x",
        "x:g",
        "g:h:C(k)",
        "x:g + g:h + h",
        "g / h / x",
        "(g + h) / x",
        "(x + g + h) ** 3 - g:h",
        "(x + g + h) ^ 2",
        "x + x + x:x",
        "0 + x + 1",
        "C(g, Treatment('b')) * x",
        "0 + C(g, Treatment('c')):h",
        "np.log(u) + np.sqrt(u) + np.exp(x) + np.abs(x) + np.log1p(u):g + np.log2(u):h + np.log10(z)",
        "I(x**2) + I(x*z/ 10) + I(-x + 2 * (u - 1))",
        "poly(z, 5) + poly(x, degree=3):h + poly(u)",
        "bs(x, df=7) + bs(u, df=3, degree=1) + bs(z, knots=[45, 55.5], degree=2)",
        "bs(site, df=6) + scale(np.log(u)) + I(center(x) ** 2)",
    ],
)
def test_formulas_give_the_names_and_columns_of_formulaic(terms):
    assert_as_formulaic(terms)


@pytest.mark.parametrize("ours", ['C(g, ref="b")', 'C(g, Treatment(reference="b"))'])
def test_ref_is_a_treatment_contrast(ours):
    assert_as_formulaic(f"{ours} * x", "C(g, Treatment('b')) * x")


def test_booleans_backticks_and_whole_levels_are_named_plainly():
    data = DATA.assign(member=DATA.u > 1, k=DATA.k * 1.5, **{"my col": DATA.x, "a.b": DATA.z, "class": DATA.u})
    fit = lf.fit("y ~ member + `my col` + log(a.b) + C(k) + I(`my col` > 0) + sqrt(class)", data)
    names = ["member[T.True]", "my col", "log(a.b)", "C(k)[T.1.5]", "C(k)[T.3]", "I(my col > 0)[T.True]", "sqrt(class)"]
    assert list(fit.params.index) == ["Intercept", *names]


def test_a_dot_is_every_column_not_otherwise_used():
    fit = lf.fit("y ~ . - h", DATA, freq_weights="w", cluster="site", offset="log(u)", where="k > 0")
    assert list(fit.params.index) == ["Intercept", "x", "z", "g[T.b]", "g[T.c]"]
    assert_equal_fits(lf.fit("y ~ . ** 2", DATA[["x", "y", "g"]]), lf.fit("y ~ x * g", DATA))


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("(x > 0) & (u < 1) | ~(z > 40)", (DATA.x > 0) & (DATA.u < 1) | ~(DATA.z > 40)),
        ("x > 0 & u < 1", (DATA.x > 0) & (DATA.u < 1)),
        ("-1 < x <= 1", DATA.x.between(-1, 1)),
        ("g in ['a', 'c']", DATA.g != "b"),
        ("(g == 'b') * x", (DATA.g == "b") * DATA.x),
        ("-x ** 2", -(DATA.x**2)),
        ("x ^ 2 + 1", DATA.x**2 + 1),
        ("site // 4 + (x % 2)", DATA.site // 4 + DATA.x % 2),
        ("w / site ** 0 / 2", DATA.w / 2),
    ],
)
def test_expressions_compute_what_pandas_does(expression, values):
    got, want = lf.fit(f"y ~ I({expression})", DATA), lf.fit("y ~ v", DATA.assign(v=values))
    np.testing.assert_allclose(got.params, want.params, rtol=1e-10)


TRANSFORMED = "y ~ center(x) * g + poly(z, 3) + bs(u, df=6) + scale(site)"


def test_frequency_weights_equal_repeated_rows_in_transform_state_too():
    data = DATA.assign(w=DATA.w - (DATA.x > 1) * DATA.w)
    weighted = lf.fit(TRANSFORMED, data, freq_weights="w")
    repeated = lf.fit(TRANSFORMED, data.loc[data.index.repeat(data.w)])
    assert_equal_fits(weighted, repeated, 1e-8)
    for name in ("llf", "llnull", "bic", "df_resid", "pseudo_r2"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-10)


def test_transform_state_comes_from_the_rows_used_and_is_reused():
    data = DATA.assign(y=DATA.y.where(DATA.u < 2))
    fit, used = lf.fit(TRANSFORMED, data, where="z < 60"), data[(data.z < 60) & data.y.notna()]
    np.testing.assert_allclose(fit.params, lf.fit(TRANSFORMED, used).params, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(used[:3]), fit.predict(used)[:3], rtol=1e-14)
