"""statsmodels: `Logit` by Newton, which is quicker than its `GLM`, with the rank check off."""

import numpy as np
import statsmodels.api as sm
from statsmodels.stats.diagnostic_gen import test_chisquare_binning
from statsmodels.stats.outliers_influence import variance_inflation_factor

from benches.adapters import Outcome, with_intercept
from benches.data import Data
from benches.problems import GROUP_ROWS


def _fit(x, y, tolerance: float, **options):
    return sm.Logit(y, x, check_rank=False, hasconst=True).fit(disp=False, tol=tolerance, **options)


def _design(data: Data):
    x, y, _ = data.arrays("F")
    return with_intercept(x), y


def arrays(data: Data):
    x, y = _design(data)
    return lambda tolerance: Outcome(_fit(x, y, tolerance, skip_hessian=True).params)


def sandwich(data: Data, cov_type: str):
    x, y = _design(data)
    keywords = {"groups": data.clusters()} if cov_type == "cluster" else None
    return lambda tolerance: Outcome(_fit(x, y, tolerance, cov_type=cov_type, cov_kwds=keywords).params)


def formula(data: Data):
    text, frame = data.formula, data.pandas()

    def run(tolerance):
        model = sm.Logit.from_formula(text, frame, check_rank=False)
        return Outcome(model.fit(disp=False, tol=tolerance, skip_hessian=True).params)

    return run


def groups(data: Data):
    count = data.problem.rows // GROUP_ROWS
    parts = [(x.copy(), y) for x, y in zip(*(np.split(array, count) for array in _design(data)), strict=True)]
    return lambda tolerance: Outcome([_fit(x, y, tolerance, skip_hessian=True).params for x, y in parts])


def method(data: Data, name: str):
    x, y = _design(data)
    fit = _fit(x, y, 1e-3, start_params=np.array(data.stored("reference")[0]))

    def hosmer_lemeshow():
        p = fit.predict(x)
        return test_chisquare_binning(np.c_[1 - y, y], np.c_[1 - p, p], sort_var=p, bins=10)

    def influence():
        found = fit.get_influence()
        return fit.resid_pearson, fit.resid_dev, found.hat_matrix_diag, found.cooks_distance

    return {
        "predict": lambda: fit.predict(x),
        "predict_interval": lambda: fit.get_prediction(x).conf_int(),
        "classification": fit.pred_table,
        "marginal_effects": lambda: fit.get_margeff().margeff_se,
        "wald_tests": lambda: fit.wald_test_terms(scalar=True),
        "contrast": lambda: fit.t_test(np.r_[0, 1, -1, np.zeros(x.shape[1] - 3)]),
        "hosmer_lemeshow": hosmer_lemeshow,
        "vif": lambda: [variance_inflation_factor(x, j) for j in range(1, x.shape[1])],
        "influence": influence,
    }[name]
