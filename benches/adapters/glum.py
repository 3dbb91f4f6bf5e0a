"""glum: IRLS with a direct solve, on tabmat's own matrix types, with its check for infinities off."""

import numpy as np
import tabmat
from glum import GeneralizedLinearRegressor

from benches.adapters import Outcome
from benches.data import Data


def _fit(tolerance: float, *arguments, sample_weight=None, **options) -> Outcome:
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, solver="irls-ls", gradient_tol=tolerance, **options)
    model.fit(*arguments, sample_weight=sample_weight)
    return Outcome(np.r_[model.intercept_, model.coef_])


def arrays(data: Data, dtype: type = float):
    x, y, weights = data.arrays("F", dtype)
    matrix = tabmat.SparseMatrix(data.sparse().tocsc()) if data.problem.sparse_columns else tabmat.DenseMatrix(x)
    if data.problem.levels:
        factors = [tabmat.CategoricalMatrix(np.array(codes), drop_first=True) for codes in data.stored("codes")]
        matrix = tabmat.SplitMatrix([matrix, *factors])
    return lambda tolerance: _fit(tolerance, matrix, y, sample_weight=weights, force_all_finite=False)


def formula(data: Data):
    text, frame = data.formula, data.pandas()
    return lambda tolerance: _fit(tolerance, frame, formula=text)
