"""The KKT conditions of a penalised fit, from their definition."""

import numpy as np
import pandas as pd
from scipy import stats

LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def dummies(table, name):
    return pd.get_dummies(table[name], dtype=float).rename(columns=lambda level: f"{name}[{level}]")


def scales(X, weights, standardize=True):
    """Weighted standard deviations, with the divisor n."""
    if not standardize:
        return np.ones(X.shape[1])
    return np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))


def assert_stationary(score, coefficients, scale, penalty, l1_ratio, tolerance=1e-7):
    """`score` is the gradient of the mean log-likelihood. It must be a subgradient of the penalty."""
    ridge = penalty * (1 - l1_ratio) * scale**2 * coefficients
    bound = penalty * l1_ratio * scale
    excess = np.where(coefficients == 0, np.abs(score) - bound, np.abs(score - ridge - bound * np.sign(coefficients)))
    assert (excess <= tolerance * np.maximum(scale, 1)).all(), excess.max()


def assert_optimal(params, design, table, options):
    """`options` are those of the fit, and name columns of the table."""

    def column(role, default):
        return table[options[role]].to_numpy(float) if role in options else np.full(len(table), default)

    X = design.assign(Intercept=1.0)[params.index].to_numpy(float)
    weights = column("freq_weights", 1.0) * column("sampling_weights", 1.0)
    trials = column("trials", 1.0)
    successes = table.y.to_numpy(float)
    link = LINKS[options.get("link", "logit")]
    eta = X @ params.to_numpy() + column("offset", 0.0)
    slopes = successes * np.exp(link.logpdf(eta) - link.logcdf(eta))
    slopes -= (trials - successes) * np.exp(link.logpdf(eta) - link.logsf(eta))
    score = X.T @ (weights * slopes) / (weights @ trials)
    is_free = params.index.isin(["Intercept", *options.get("unpenalized", [])])
    varies = (np.ptp(X, axis=0) > 0) | is_free
    assert (params[~varies] == 0).all()
    scale = scales(X, weights * trials, options.get("standardize", True))
    penalty = np.where(is_free, 0, options["penalty"])
    assert_stationary(score[varies], params.to_numpy()[varies], scale[varies], penalty[varies], options["l1_ratio"])
