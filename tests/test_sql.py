"""`to_sql` gives what `predict` does, on real engines."""

import datetime
import random
from typing import get_args

import databases
import logitfast as lf
import numpy as np
import pyarrow as pa
import pytest
from engines import spark  # noqa: F401
from logitfast.records.record import Link
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LABELS = ["plain", "O'Brien", 'say "hi"', "back\\slash\\", "'); DROP TABLE t; --", "${env:HOME} 100%", "é\n"]
ODD_NAME = 'it\'s "odd" \\'


def rows(n, seed, new=False):
    """New rows also have unseen levels, values outside the fit's range, and values that a logarithm refuses."""
    rng = np.random.default_rng(seed)
    start = datetime.datetime(2020, 1, 1)
    moments = [start + datetime.timedelta(seconds=int(s)) for s in rng.integers(0, 86_400 * 60, n)]
    columns = {
        "x": rng.normal(size=n) * (1.5 if new else 1),
        "u": rng.choice([0, -1, 0.5, 2, 3.25, 1, 4], n) if new else rng.uniform(0.2, 5, n),
        "k": rng.integers(-3, 5 if new else 4, n),
        "single": rng.integers(1, 6, n).astype("f4") / np.float32(10),
        "big": 2**60 + rng.integers(0, 3, n),
        "g": rng.choice([*LABELS, "unseen"] if new else LABELS, n).tolist(),
        "h": rng.choice(["p", "q", "R"], n).tolist(),
        "flag": rng.random(n) < 0.4,
        "day": [start.date() + datetime.timedelta(int(days)) for days in rng.integers(0, 4, n)],
        "moment": moments,
        "zoned": [moment.replace(tzinfo=datetime.UTC) for moment in moments],
        ODD_NAME: rng.normal(size=n),
    }
    if new:
        columns["x"][:3] = np.nan, np.inf, -np.inf
    arrays = {name: pa.array(values, mask=rng.random(n) < 0.03) for name, values in columns.items()}
    return pa.table({"id": np.arange(n), "y": rng.integers(0, 2, n), **arrays})


TRAINING, NEW = rows(1500, 0), rows(120, 1, new=True)

NUMBERS = [
    "x",
    f"`{ODD_NAME}`",
    "log(u)",
    "log1p(u)",
    "I(log2(u) - log10(u + 1))",
    "sqrt(u)",
    "I(exp(-x) / u)",
    "I(abs(x) ** 1.5 - -k ** 2)",
    "I(u ** -k)",
    "I(k / 2 + k % 3 + x // -2)",
    "scale(x)",
    "center(moment)",
    "scale(zoned)",
    "I(x - (u - k) + (x + u) * (k * u) + x / (u / 3) - (x + k))",
    "poly(x, 4)",
    "poly(u, 12)",
    "ns(x, df=4)",
    "rcs(u, 4)",
    "ifelse(isna(x), 0, x)",
    "ifelse(u > 0, log(u), k)",
    "I(minimum(x, 1) + maximum(u, k))",
    "I((2 * x).astype(int))",
    "bs(u, df=6)",
    "bs(x, knots=[-1, 0.5], degree=1)",
]
FACTORS = [
    "g",
    "C(h, ref='q')",
    "flag",
    "C(k)",
    "C(big)",
    "C(h, Sum)",
    "isna(g)",
    "cut(u, [0, 1, 2, 4])",
    "ifelse(x > 0, 'high', 'low')",
    "C(day)",
    "C(single)",
    "I(x > 0 | flag)",
    "I(~flag & k != 1)",
    "I(log(u) < 0.5)",
    "I(single <= 0.3)",
    "I(h < 'q')",
    "I(day >= '2020-01-03')",
    "I(moment < '2020-01-20 12:30')",
    f"I(g in {LABELS[1:6]})",
]


@pytest.fixture(
    scope="module", params=["duckdb", "sqlite", "postgres", pytest.param("spark", marks=pytest.mark.cluster)]
)
def check(request):
    dialect = request.param
    arguments = [request.getfixturevalue("spark").session] if dialect == "spark" else []
    with getattr(databases, f"in_{dialect}")(NEW, *arguments) as evaluate:

        def check(model):
            expected = row_by_row(model)
            assert np.isfinite(expected).sum() > 10
            got = evaluate(model.to_sql(dialect))
            assert [x is None for x in got] == np.isnan(expected).tolist()
            np.testing.assert_allclose(np.array(got, float), expected, rtol=1e-9, atol=1e-250)

        yield check


def row_by_row(model):
    def one(row):
        try:
            return model.predict(NEW.slice(row, 1))[0]
        except lf.DataError:
            return np.nan

    return np.array([one(row) for row in range(len(NEW))])


@pytest.mark.parametrize("term", NUMBERS + FACTORS)
def test_each_kind_of_term(check, term):
    check(lf.fit(f"y ~ {term}", TRAINING))


@pytest.mark.parametrize("seed", range(12))
def test_random_formulas(check, seed):
    rng = random.Random(seed)
    a, b = rng.sample(NUMBERS, 2)
    f, g = rng.sample(FACTORS, 2)
    terms = rng.choice([f"{a} * {f} + {b} + {g}", f"0 + {f} * {g} + {a}", f"{f}:{a} + {b}:flag + {g}"])
    options = {"link": rng.choice(LINKS), "offset": rng.choice([None, "k / 4"])}
    check(lf.fit(f"y ~ {terms}", TRAINING, **options))


LINKS = get_args(Link)


@pytest.mark.parametrize("link", LINKS)
def test_small_probabilities_keep_their_digits(check, link):
    check(lf.Model.from_params({"Intercept": -8, "x": 5}, link))
    check(lf.Model.from_params({"x": 4000}, link))


@pytest.mark.parametrize(
    ("formula", "where"),
    [
        ("I(y & h != 'q') ~ x + h", None),
        ("I((y | h == 'R' | k == 2) & k != 3) ~ x + h + C(k)", "k != 3 | h != 'R'"),
        ("I(y | k == 3) ~ x + I((k == 3) * u)", None),
        ("y ~ h * flag + x", "h != 'q' | flag"),
        ("y ~ x + I(2 * x) + I(x + u / 1e5)", None),
    ],
)
def test_separated_inestimable_and_aliased_fits(check, formula, where):
    check(lf.fit(formula, TRAINING, where=where))


@pytest.mark.parametrize(
    "terms", ["g * x + log(u)", "0 + h:flag + C(k, ref=0)", "C(day) + C(big) + I(h == 'p'):x", "I(day > '2020-01-02')"]
)
def test_published_coefficients(check, terms):
    check(lf.Model.from_params(lf.fit(f"y ~ {terms}", TRAINING).params))


def test_what_sql_cannot_express_is_refused():
    with pytest.raises(lf.DataError, match="dialect must be one of"):
        lf.fit("y ~ x", TRAINING).to_sql("oracle")
    with pytest.raises(lf.DataError, match="degree above 15"):
        lf.fit("y ~ poly(u, 16)", TRAINING).to_sql()
    with pytest.raises(lf.DataError, match="no exact remainder"):
        lf.fit("y ~ I(u % 0.1)", TRAINING).to_sql("postgres")
    with pytest.raises(lf.DataError, match="separation in a level that interacts"):
        lf.fit("I(y & h != 'q') ~ x * h", TRAINING).to_sql()
    with pytest.raises(lf.DataError, match="sparse matrix"):
        lf.fit_arrays(sparse.csr_array(np.arange(6.0)[:, None]), [0, 1, 1, 0, 0, 1]).to_sql()
