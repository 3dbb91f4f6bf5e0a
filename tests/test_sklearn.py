"""The estimators pass scikit-learn's checks, and give what its own give when those are run to convergence."""

import warnings

import numpy as np
import pytest
import sklearn
from logitfast.sklearn import LogisticRegression, LogisticRegressionCV
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

CLASSES = [2, 3]
EXACT = {"tol": 1e-11, "max_iter": 100_000, "random_state": 0}


def samples(classes, rows=120):
    X, y = make_classification(rows, 6, n_informative=4, n_redundant=0, n_classes=classes, flip_y=0.2, random_state=0)
    return X, np.array(["no", "some", "yes"])[y], np.random.default_rng(0).uniform(0.2, 2, rows)


def theirs(kind, X, y, sample_weight=None, **parameters):
    with warnings.catch_warnings(action="ignore"):
        return kind(**EXACT, **parameters).fit(X, y, sample_weight)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(Cs=[0.1, 1], cv=3)], ids=type)
def test_scikit_learns_checks_pass(estimator):
    with warnings.catch_warnings(action="ignore"):
        check_estimator(estimator)


@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": np.inf},
        {"C": 0.1, "class_weight": "balanced", "fit_intercept": False},
        {"C": 0.3, "class_weight": {"no": 2.5}},
        {"C": 0.1, "l1_ratio": 0.5, "solver": "saga"},
        {"C": 0.1, "penalty": "l1", "solver": "saga"},
    ],
    ids=str,
)
def test_the_fit_is_scikit_learns(classes, parameters):
    X, y, weights = samples(classes)
    want = theirs(linear_model.LogisticRegression, X, y, weights, **parameters)
    for matrix in X, sparse.csc_array(X):
        got = LogisticRegression(**parameters).fit(matrix, y, weights)
        np.testing.assert_array_equal(got.classes_, want.classes_)
        np.testing.assert_allclose(got.coef_, want.coef_, atol=1e-5, strict=True)
        np.testing.assert_allclose(got.intercept_, want.intercept_, atol=1e-5, strict=True)
        np.testing.assert_allclose(got.predict_proba(matrix), want.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize(
    "parameters",
    [
        {"Cs": 4},
        {"scoring": "neg_log_loss", "refit": False, "cv": ShuffleSplit(3, random_state=0), "class_weight": "balanced"},
        {"l1_ratios": [0.2, 0.8], "solver": "saga", "scoring": "balanced_accuracy"},
        {"l1_ratios": [0.2, 0.8], "solver": "saga", "scoring": "neg_log_loss", "use_legacy_attributes": False},
        {"scoring": "matthews_corrcoef", "use_legacy_attributes": False, "fit_intercept": False},
    ],
    ids=str,
)
def test_cross_validation_is_scikit_learns(classes, parameters):
    X, y, weights = samples(classes)
    parameters = {"Cs": [0.1, 1.0], "cv": 3, **parameters}
    got = LogisticRegressionCV(**parameters).fit(X, y, weights)
    want = theirs(linear_model.LogisticRegressionCV, X, y, weights, **parameters)
    assert got.n_iter_.shape == want.n_iter_.shape
    for name in "coef_", "intercept_", "C_", "Cs_", "l1_ratio_", "l1_ratios_", "scores_", "coefs_paths_":
        ours, other = getattr(got, name), getattr(want, name)
        if isinstance(other, dict):
            assert list(ours) == list(other)
            ours, other = list(ours.values()), list(other.values())
        np.testing.assert_allclose(np.array(ours, float), np.array(other, float), atol=1e-4, strict=True, err_msg=name)


@pytest.mark.parametrize("scoring", ["f1", "neg_brier_score", "roc_auc"])
def test_scorers_take_the_second_class_for_the_event(scoring):
    X, y, _ = samples(2)
    got = LogisticRegressionCV(Cs=[0.5], cv=3, scoring=scoring).fit(X, y).scores_["some"]
    want = cross_val_score(LogisticRegression(C=0.5), X, (y == "some").astype(int), cv=3, scoring=scoring)
    np.testing.assert_allclose(got[:, 0], want, rtol=1e-7)


def test_groups_are_routed_to_the_splitter():
    X, y, _ = samples(2)
    groups = np.arange(len(y)) % 7
    with sklearn.config_context(enable_metadata_routing=True):
        got = LogisticRegressionCV(cv=GroupKFold(3)).fit(X, y, groups=groups)
    want = LogisticRegressionCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    np.testing.assert_array_equal(got.scores_["some"], want.scores_["some"])


@pytest.mark.parametrize("classes", CLASSES)
def test_a_grid_search_over_a_pipeline_agrees(classes):
    X, y, _ = samples(classes)
    grid = {"logisticregression__C": [0.01, 0.3, 10]}
    got, want = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(**EXACT)), grid, scoring="neg_log_loss").fit(X, y)
        for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    assert got.best_params_ == want.best_params_
    np.testing.assert_allclose(got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"], rtol=1e-5)


@pytest.mark.parametrize("parameters", [{"C": 0}, {"C": -1}, {"l1_ratio": 2}, {"penalty": "l0"}], ids=str)
def test_bad_parameters_are_refused(parameters):
    X, y, _ = samples(2)
    with pytest.raises(ValueError, match=next(iter(parameters))):
        LogisticRegression(**parameters).fit(X, y)
