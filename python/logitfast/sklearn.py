"""Replacements for scikit-learn's logistic regressions, with its parameters, meanings and attributes.

Only the fitting is replaced. It always reaches the optimum, so parameters that choose or stop a solver have no effect.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from . import penalty_checks
from .api import fit_path_arrays
from .errors import DataError, MissingExtraError, listing

try:
    from sklearn import get_config, linear_model, metrics
    from sklearn.model_selection import check_cv
    from sklearn.utils import Tags, compute_class_weight
    from sklearn.utils.metadata_routing import process_routing
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, validate_data
except ModuleNotFoundError as error:
    raise MissingExtraError(
        "logitfast.sklearn needs scikit-learn (the extra logitfast[sklearn]); run pip install scikit-learn"
    ) from error

__all__ = ["LogisticRegression", "LogisticRegressionCV"]

_NAMED_RATIOS = {"l1": 1.0, "l2": 0.0}
_LOG10_C_RANGE = (-4, 4)
"""The span of scikit-learn's grid, when `Cs` is a count."""
_LOSSES = {"neg_log_loss": metrics.log_loss, "neg_brier_score": metrics.brier_score_loss}
"""The scorers that must be told every class, since a fold may lack some."""
_SCORES_OF_THE_EVENT = {
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
}
"""The scorers that must be told that the second class is the event."""


class _Rows(NamedTuple):
    X: Any
    y: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    """The place of each row's class among `classes`."""
    sample_weight: np.ndarray | None
    weights: np.ndarray | None
    """The sample weights times the class weights."""


def _read(estimator: Any, X: Any, y: Any, sample_weight: Any) -> _Rows:
    """Check the arguments of `fit`, and set the estimator's attributes that describe them."""
    X, y = validate_data(estimator, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"y needs two or more classes, but has only one class: {classes[0]!r}")
    estimator.classes_ = classes
    sample_weight = _sample_weights(sample_weight, len(y))
    weights = sample_weight
    if estimator.class_weight is not None:
        by_class = compute_class_weight(estimator.class_weight, classes=classes, y=y, sample_weight=sample_weight)
        weights = by_class[codes] if sample_weight is None else by_class[codes] * sample_weight
    return _Rows(X, y, classes, codes, sample_weight, weights)


def _sample_weights(given: Any, rows: int) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, numbers.Real):
        given = np.full(rows, given)
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise DataError(f"sample_weight must have the shape {(rows,)}, not {weights.shape}")
    if not weights.any():
        raise DataError("the sample weights are all zero; at least one weight must be above zero")
    return np.asarray(weights)


def _checked_Cs(name: str, Cs: Sequence[Any]) -> np.ndarray:
    if not (len(Cs) and all(isinstance(C, numbers.Real) and float(C) > 0 for C in Cs)):
        raise DataError(f"{name} must be above zero, or infinite for no penalty, not {listing(Cs)}")
    return np.array(Cs, dtype=float)


def _ratio(estimator: Any, l1_ratio: Any) -> float:
    """The lasso's share. scikit-learn's older parameter `penalty` overrides it where it names one."""
    penalty = getattr(estimator, "penalty", "deprecated")
    if penalty in _NAMED_RATIOS:
        return _NAMED_RATIOS[penalty]
    if penalty not in ("deprecated", "elasticnet", None):
        raise DataError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}")
    if l1_ratio is None and penalty != "elasticnet":
        return 0.0
    return penalty_checks.l1_ratio("l1_ratio", l1_ratio)


def _solve(
    rows: _Rows, weights: np.ndarray | None, Cs: Sequence[float] | np.ndarray, l1_ratio: float, intercept: bool
) -> tuple[np.ndarray, int]:
    """The coefficients by C, class and column, with any intercept last; and the number of passes.

    scikit-learn minimises C * sum(w * loss) + penalty, which is the mean loss plus the penalty / (C * sum(w)).
    """
    totals = np.bincount(rows.codes, weights, len(rows.classes))
    present = np.flatnonzero(totals)
    is_binary = len(rows.classes) == 2
    if len(present) < 2 or (len(present) < len(rows.classes) and not intercept):
        absent = listing(rows.classes[totals == 0].tolist())
        raise DataError(f"a training set has no weight in the class {absent}, so it cannot be fitted")
    path = fit_path_arrays(
        rows.X,
        rows.codes,
        intercept=intercept,
        penalties=1 / (np.asarray(Cs) * totals.sum()),
        l1_ratio=l1_ratio,
        standardize=False,
        freq_weights=weights,
        folds=None,
        **({} if is_binary else {"family": "multinomial"}),  # type: ignore[arg-type]
    )._path
    width = rows.X.shape[1] + intercept
    found = np.array([path.solutions.dense(index, path.size) for index in range(len(path))]).reshape(len(Cs), -1, width)
    if not is_binary and len(present) < len(rows.classes):
        # A class without rows has a probability of zero, by its intercept alone.
        every = np.zeros((len(Cs), len(rows.classes), width))
        every[:, :, 0] = -math.inf
        every[:, present] = found
        found = every
    return np.roll(found, -int(intercept), axis=2), max(len(path.trace), 1)


def _set_coefficients(estimator: Any, coefficients: np.ndarray, dtype: Any = np.float64) -> None:
    """From a row for each class, with any intercept last."""
    width = coefficients.shape[1] - bool(estimator.fit_intercept)
    estimator.coef_ = coefficients[:, :width].astype(dtype)
    estimator.intercept_ = coefficients[:, width:].sum(axis=1).astype(dtype)


def _with_our_tags(tags: Tags) -> Tags:
    tags.array_api_support = False
    tags.classifier_tags.multi_class = True
    return tags


class LogisticRegression(linear_model.LogisticRegression):  # type: ignore[misc]
    """Penalised logistic regression, as `sklearn.linear_model.LogisticRegression`.

    Columns are not standardised, the intercept is never penalised, and more than two classes get a symmetric
    multinomial model.

    Attributes:
        C: The inverse of the penalty's strength. Infinity is no penalty.
        l1_ratio: The lasso's share of the penalty: 0 is ridge, and 1 is lasso.
        fit_intercept: Whether to add an intercept.
        class_weight: A weight for each class, or "balanced".
        penalty: The older way to choose: "l1", "l2", "elasticnet" or None.
        solver: Has no effect. Nor have `dual`, `tol`, `max_iter`, `intercept_scaling`, `random_state`, `verbose`,
            `warm_start` and `n_jobs`.

    Example:
        >>> from logitfast.sklearn import LogisticRegression
        >>> LogisticRegression(C=10).fit([[1], [2], [3], [4]], [0, 0, 1, 1]).predict([[4]])
        array([1])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Args:
            X: An array, a numeric frame or a sparse matrix, with a row for each sample.
            y: The class of each sample.
            sample_weight: The weight of each sample.

        Returns:
            The estimator, with `coef_`, `intercept_`, `classes_` and `n_iter_`.

        Raises:
            ValueError: A parameter or the data is not valid.
            SeparationError: `C` is infinite and the classes are separated, so there is no optimum.

        Example:
            >>> LogisticRegression(l1_ratio=1).fit(X, y).coef_
        """
        Cs = _checked_Cs("C", [math.inf if getattr(self, "penalty", "deprecated") is None else self.C])
        l1_ratio = _ratio(self, self.l1_ratio)
        rows = _read(self, X, y, sample_weight)
        coefficients, passes = _solve(rows, rows.weights, Cs, l1_ratio, bool(self.fit_intercept))
        _set_coefficients(self, coefficients[0], rows.X.dtype)
        self.n_iter_ = np.array([passes], np.int32)
        return self

    def __sklearn_tags__(self) -> Tags:
        return _with_our_tags(super().__sklearn_tags__())


class LogisticRegressionCV(linear_model.LogisticRegressionCV):  # type: ignore[misc]
    """The same with `C` and `l1_ratio` chosen by cross-validation, as `sklearn.linear_model.LogisticRegressionCV`.

    Attributes:
        Cs: The values of `C` to try, or how many to take between 1e-4 and 1e4.
        l1_ratios: The values of `l1_ratio` to try. By default ridge alone.
        cv: A number of stratified folds, a splitter, or pairs of training and test indices.
        scoring: The name of a scorer, or a scorer. By default accuracy.
        refit: Whether to fit all the rows with the best values, or else to average each fold's best fit.
        use_legacy_attributes: False gives the shapes of attributes that scikit-learn is moving to.
        fit_intercept: As for `LogisticRegression`, and so are the other parameters.

    Example:
        >>> from logitfast.sklearn import LogisticRegressionCV
        >>> LogisticRegressionCV(l1_ratios=[1], scoring="neg_log_loss").fit(X, y).C_
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a path on each training set, score it on the rest, and keep the best.

        Args:
            X: An array, a numeric frame or a sparse matrix, with a row for each sample.
            y: The class of each sample.
            sample_weight: The weight of each sample, in fitting and in scoring.
            **params: For the splitter and the scorer, if metadata routing is enabled.

        Returns:
            The estimator, which also has `Cs_`, `l1_ratios_`, `C_`, `l1_ratio_`, `scores_` and `coefs_paths_`.

        Raises:
            ValueError: A parameter or the data is not valid, or a training set has only one class.
            SeparationError: `C` is infinite and the classes are separated, so there is no optimum.

        Example:
            >>> LogisticRegressionCV(cv=10).fit(X, y).scores_
        """
        is_count = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = _checked_Cs("Cs", list(np.logspace(*_LOG10_C_RANGE, self.Cs) if is_count else self.Cs))
        given = [None] if self.l1_ratios is None or isinstance(self.l1_ratios, str) else list(self.l1_ratios)
        if not given:
            raise DataError("l1_ratios must list one or more numbers from 0 to 1")
        ratios = np.array([_ratio(self, l1_ratio) for l1_ratio in given])
        rows = _read(self, X, y, sample_weight)
        folds = list(self._cross_validate(rows, ratios, params))
        paths, scores, passes = (np.array(part) for part in zip(*folds, strict=True))
        shape = (-1, len(ratios), len(self.Cs_))
        paths = paths.reshape(*shape, *paths.shape[2:])
        scores = scores.reshape(shape)
        C, l1_ratio = self._choose(rows, ratios, paths, scores)
        self.l1_ratios_ = np.array(given)
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = np.repeat(passes, len(self.Cs_)).reshape(shape)
        if getattr(self, "use_legacy_attributes", False):
            self._to_legacy_attributes(has_ratios=given != [None])
        return self

    def _cross_validate(
        self, rows: _Rows, ratios: np.ndarray, params: Mapping[str, Any]
    ) -> Iterator[tuple[np.ndarray, list[float], int]]:
        """The coefficients and the score at each C, and the passes taken: for each ratio within each fold."""
        for_splitter, for_scorer = self._routed(rows.sample_weight, params)
        scorer = self._fold_scorer(rows.classes)
        model = LogisticRegression(fit_intercept=self.fit_intercept)
        model.classes_ = rows.classes
        size = len(rows.y)
        for train, test in check_cv(self.cv, rows.y, classifier=True).split(rows.X, rows.y, **for_splitter):
            # The training set is given by its weights, which spares a copy of X.
            weights = np.bincount(np.arange(size)[train], minlength=size) * (
                1.0 if rows.weights is None else rows.weights
            )
            held_out = rows.X[test], rows.y[test]
            scorer_params = {
                name: _of_rows(value, test, size) for name, value in for_scorer.items() if value is not None
            }
            for ratio in ratios:
                path, passes = _solve(rows, weights, self.Cs_, ratio, bool(self.fit_intercept))
                scores = []
                for C, coefficients in zip(self.Cs_, path, strict=True):
                    _set_coefficients(model.set_params(C=C, l1_ratio=ratio), coefficients)
                    scores.append(scorer(model, *held_out, **scorer_params))
                yield path, scores, passes

    def _routed(self, sample_weight: Any, params: Mapping[str, Any]) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The keywords of the splitter and of the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise DataError(f"passing {listing(params)} to fit needs sklearn.set_config(enable_metadata_routing=True)")
        return {}, {"sample_weight": sample_weight}

    def _fold_scorer(self, classes: np.ndarray) -> Any:
        if self.scoring is None or self.scoring == "warn":
            return metrics.get_scorer("accuracy")
        if isinstance(self.scoring, str) and self.scoring in _LOSSES:
            event = {"pos_label": classes[1]} if self.scoring == "neg_brier_score" and len(classes) == 2 else {}
            loss = _LOSSES[self.scoring]
            return metrics.make_scorer(
                loss, greater_is_better=False, response_method="predict_proba", labels=classes, **event
            )
        if isinstance(self.scoring, str) and self.scoring in _SCORES_OF_THE_EVENT:
            return metrics.make_scorer(_SCORES_OF_THE_EVENT[self.scoring], pos_label=classes[-1])
        return metrics.get_scorer(self.scoring)

    def _choose(self, rows: _Rows, ratios: np.ndarray, paths: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
        """Set the coefficients, and give the chosen C and ratio. Ties go to the first C, then the first ratio."""
        by_C = scores.transpose(0, 2, 1).reshape(len(scores), -1)
        if self.refit:
            best_C, best_ratio = divmod(int(by_C.sum(axis=0).argmax()), len(ratios))
            path, _ = _solve(rows, rows.weights, self.Cs_[[best_C]], ratios[best_ratio], bool(self.fit_intercept))
            _set_coefficients(self, path[0])
            return float(self.Cs_[best_C]), float(ratios[best_ratio])
        best_Cs, best_ratios = np.divmod(by_C.argmax(axis=1), len(ratios))
        _set_coefficients(self, paths[np.arange(len(paths)), best_ratios, best_Cs].mean(axis=0))
        return float(self.Cs_[best_Cs].mean()), float(ratios[best_ratios].mean())

    def _to_legacy_attributes(self, has_ratios: bool) -> None:
        """An entry for each class, with axes by fold, C and, if any were given, ratio."""

        def arranged(values: np.ndarray) -> np.ndarray:
            return values.swapaxes(1, 2) if has_ratios else values[:, 0]

        classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self.coefs_paths_ = {name: arranged(self.coefs_paths_[:, :, :, k]) for k, name in enumerate(classes)}
        self.scores_ = {name: arranged(self.scores_).copy() for name in classes}
        self.n_iter_ = arranged(self.n_iter_)[np.newaxis]
        self.C_ = np.full(len(classes), self.C_)
        self.l1_ratio_ = np.full(len(classes), self.l1_ratio_ if has_ratios or not self.refit else None)

    def __sklearn_tags__(self) -> Tags:
        return _with_our_tags(super().__sklearn_tags__())


def _of_rows(value: Any, rows: np.ndarray, size: int) -> Any:
    """The part of a scorer's keyword for some rows, if it has a value for each of them."""
    return np.asarray(value)[rows] if np.shape(value)[:1] == (size,) else value
