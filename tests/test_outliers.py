"""A few codes such as 99999999 in a predictor, which a sample of the rows misses."""

import logitfast as lf
import numpy as np
import pytest
from scipy import stats

DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("code", [-9999, 99_999_999])
@pytest.mark.parametrize("outlying", [[0], [1], [0, 0, 0], [1, 0, 0]])
@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_the_score_vanishes_within_a_few_dozen_steps(link, outlying, code, seed):
    rng = np.random.default_rng(seed)
    distribution = DISTRIBUTIONS[link]
    X = np.column_stack([rng.normal(size=9000), rng.integers(2, size=9000)])
    y = rng.random(9000) < distribution.cdf(X @ [0.05, 0.5] - 1)
    X[-len(outlying) :, 0] = code
    y[-len(outlying) :] = outlying
    fit = lf.fit_arrays(X, y, link=link)
    assert fit.n_iter < 60

    # Rows beyond these limits are on the side of their outcome, and add nothing to the score.
    design = np.column_stack([np.ones(9000), X])
    eta = design @ fit.params.to_numpy()
    inside = (distribution.ppf(1e-30) < eta) & (eta < distribution.isf(1e-30))
    assert (y == (eta > 0))[~inside].all()
    eta = eta[inside]
    scores = distribution.pdf(eta) / np.where(y[inside], distribution.cdf(eta), -distribution.sf(eta))
    step = fit.cov_params().to_numpy() @ design[inside].T @ scores
    np.testing.assert_allclose(step / fit.bse, 0, atol=1e-6)
