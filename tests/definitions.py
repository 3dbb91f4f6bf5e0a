"""Binomial regression and its inference in plain NumPy, from the textbook definitions, as an outside reference."""

import formulaic
import numpy as np
from scipy import optimize, special, stats

OPTIONS = {
    "plain": {},
    "probit": {"link": "probit"},
    "offset": {"offset": "o"},
    "frequencies": {"freq_weights": "w"},
    "trials": {"trials": "m"},
    "all": {"link": "probit", "offset": "o", "freq_weights": "w", "trials": "m"},
}


def prepared(table, options):
    """The table with an offset `o` and trials `m`; if the options use those, `y` counts successes."""
    rng = np.random.default_rng(1)
    table = table.assign(o=0.3 * np.log(table.u), m=rng.integers(1, 5, len(table)))
    return table.assign(y=table.y + rng.binomial(table.m - 1, 0.4)) if "trials" in options else table


def repeated(table):
    return table.loc[table.index.repeat(table.w)].reset_index(drop=True)


def one_row_per_trial(table):
    rows = table.loc[table.index.repeat(table.m)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.y).astype(int)).reset_index(drop=True)


class Glm:
    """Fisher scoring (McCullagh and Nelder), with Firth's adjusted score on request, on formulaic's design."""

    def __init__(self, terms, table, link="logit", firth=False, **columns):
        if "freq_weights" in columns:
            table = repeated(table)
        self.design = formulaic.model_matrix(terms, table)
        self.table, self.X, self.y = table, self.design.to_numpy(float), table.y.to_numpy(float)
        self.offset, self.m, weights = (
            table[columns[role]].to_numpy(float) if role in columns else np.full(len(table), default)
            for role, default in [("offset", 0.0), ("trials", 1.0), ("sampling_weights", 1.0)]
        )
        self.weights, self.firth = weights / weights.mean(), firth
        self.cdf, self.pdf = (stats.norm.cdf, stats.norm.pdf) if link == "probit" else (special.expit, _logistic_pdf)
        self.params, self.top = self.maximum({})
        self.p, self.scores, self.information = self.rows(self.params)
        self.inverse = np.linalg.inv(self.X.T * self.information @ self.X)
        self.leverage = self.information * np.einsum("ij,jk,ik->i", self.X, self.inverse, self.X)

    def rows(self, params):
        eta = self.X @ params + self.offset
        p, q, slope = self.cdf(eta), self.cdf(-eta), self.pdf(eta)
        return p, self.weights * (self.y - self.m * p) * slope / (p * q), self.weights * self.m * slope**2 / (p * q)

    def maximum(self, fixed):
        """The best coefficients with those at some positions fixed, and the (penalised) log-likelihood there."""
        params = np.array([fixed.get(k, 0.0) for k in range(self.X.shape[1])])
        free = [k for k in range(len(params)) if k not in fixed]
        params[free] = np.linalg.lstsq(self.X[:, free], -self.X @ params)[0]
        for _ in range(500):
            p, scores, information = self.rows(params)
            gram = self.X.T * information @ self.X
            if self.firth:
                scores = scores + information * (self.X @ np.linalg.inv(gram) * self.X).sum(1) * (0.5 - p)
            step = np.linalg.solve(gram[np.ix_(free, free)], (self.X.T @ scores)[free])
            params[free] += step / max(1, abs(self.X[:, free] @ step).max() / 2)
            if abs(step).max(initial=0) < 1e-11:
                value = self.weights @ stats.binom.logpmf(self.y, self.m, p)
                return params, value + self.firth * np.linalg.slogdet(gram)[1] / 2
        raise AssertionError("the reference did not converge")

    def covariance(self, kind):
        """As R's `sandwich::vcovHC` and `vcovCL(type="HC1")`; `kind` is a cov_type or the column of clusters."""
        if kind == "nonrobust":
            return self.inverse
        (n, k), scores = self.X.shape, self.X * self.scores[:, None]
        if kind in self.table:
            scores = np.array([scores[rows].sum(0) for rows in self.table.groupby(kind).indices.values()])
            factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
        else:
            scores = scores / (1 - self.leverage[:, None]) ** {"HC2": 0.5, "HC3": 1}.get(kind, 0)
            factor = n / (n - k) if kind == "HC1" else 1
        return factor * self.inverse @ scores.T @ scores @ self.inverse

    def profile(self, k, alpha=0.05):
        def excess(value):
            return 2 * (self.top - self.maximum({k: value})[1]) - stats.chi2.isf(alpha, 1)

        centre, reach = self.params[k], 5 * np.sqrt(self.inverse[k, k])
        return [optimize.brentq(excess, centre, centre + side * reach, xtol=1e-11) for side in (-1, 1)]

    def positions(self, *terms):
        spans = {str(term): span for term, span in self.design.model_spec.term_indices.items()}
        return [k for term in terms for k in spans[term]]


def _logistic_pdf(eta):
    return special.expit(eta) * special.expit(-eta)


def with_separated_level(table):
    """Level c of g has no events."""
    return table.assign(y=table.y.where(table.g != "c", 0))
