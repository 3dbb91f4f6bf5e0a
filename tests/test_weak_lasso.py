"""A weak lasso on factors and interactions, whose columns depend on each other, still reaches its minimum."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import outcomes
from optimality import LINKS
from scipy import optimize, sparse

ROWS = 40_000
ACCURACY = 1e-8
"""Of the objective, relative to its size."""
DESIGNS = {
    "crossed": ["a", "b", "c", "town"],
    "nested": ["a", "region", "county", "town"],
    "interactions": ["a", "b", "c", "u", "town", "a:c", "b:c", "c:u"],
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    levels = {"a": 3, "b": 8, "c": 20, "town": 400}
    table = pd.DataFrame({name: (count * rng.random(ROWS) ** 2).astype(int) for name, count in levels.items()})
    table["county"] = table.town % 40
    table["region"] = table.county % 5
    effects = [0.5 * rng.normal(size=400)[table[name]] for name in table]
    table = table.astype("category")
    table["u"] = rng.normal(1, 1, ROWS)
    table["y"] = outcomes(rng, sum(effects) + 0.3 * table.u)
    return table


def columns_of(table, term):
    """A column for every cell of a term. Its first factor varies fastest."""
    cells = np.zeros(len(table), int)
    count = 1
    values = np.ones(len(table))
    for name in term.split(":"):
        if name == "u":
            values = table.u.to_numpy()
        else:
            cells += count * table[name].cat.codes.to_numpy(int)
            count *= len(table[name].cat.categories)
    return sparse.csr_array((values, (np.arange(len(table)), cells)), (len(table), count))


def assert_minimum(fit, table, terms):
    """Neither the violations of the KKT conditions, nor other coefficients with the same predictions, offer a gain."""
    X = sparse.hstack([columns_of(table, term) for term in terms]).tocsr()
    X = sparse.hstack([np.ones((len(table), 1)), X]).tocsr()
    y = table.y.to_numpy()
    params = fit.params.to_numpy()
    eta = X @ params
    link = LINKS[fit.link]
    log_likelihoods = np.where(y, link.logcdf(eta), link.logsf(eta))
    scores = np.exp(link.logpdf(eta) - log_likelihoods) * (2 * y - 1)
    strength = len(y) * fit.penalty * (np.arange(len(params)) > 0)
    lasso = strength * fit.l1_ratio
    allowed = ACCURACY * (lasso @ np.abs(params) - log_likelihoods.sum())

    score = X.T @ scores - (strength - lasso) * params
    excess = np.where(params == 0, np.maximum(np.abs(score) - lasso, 0), score - lasso * np.sign(params))
    information = X.power(2).T @ np.exp(2 * link.logpdf(eta) - link.logcdf(eta) - link.logsf(eta))
    assert (excess**2 <= 2 * information * allowed).all()

    if fit.l1_ratio == 1:
        # The least penalty of params + z with X'X z = 0, as a linear programme in their positive and negative parts.
        gram = X.T @ X
        least = optimize.linprog(np.tile(lasso, 2), A_eq=sparse.hstack([gram, -gram]), b_eq=gram @ params)
        assert lasso @ np.abs(params) - least.fun <= allowed


@pytest.mark.parametrize(("design", "link"), list(zip(DESIGNS, LINKS, strict=True)))
@pytest.mark.parametrize(("strength", "l1_ratio"), [(1, 1), (0.01, 1), (0.01, 0.999)])
def test_a_fit_is_at_its_minimum(rows, design, link, strength, l1_ratio):
    terms = DESIGNS[design]
    options = {"penalty": strength / ROWS, "l1_ratio": l1_ratio, "standardize": False, "link": link}
    assert_minimum(lf.fit("y ~ " + " + ".join(terms), rows, **options), rows, terms)


def test_so_is_each_fit_of_a_path(rows):
    terms = DESIGNS["interactions"]
    penalties = np.geomspace(100, 0.1, 7) / ROWS
    path = lf.fit_path("y ~ " + " + ".join(terms), rows, penalties=penalties, standardize=False, folds=2)
    for index in range(0, len(path), 3):
        assert_minimum(path[index], rows, terms)
