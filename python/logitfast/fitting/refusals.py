"""Which features of a fit cannot go together, and why."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import DataError
from ..formula.spec import Spec
from ..options import OPTIONS


class Refusal(NamedTuple):
    feature: str
    others: tuple[str, ...]
    """It cannot go with any of these."""
    reason: str
    """The error's text, in which `{other}` is the feature that was met."""


class Requirement(NamedTuple):
    feature: str
    others: tuple[str, ...]
    """It has a meaning only with one of these."""
    reason: str


_RULES: tuple[Refusal | Requirement, ...] = (
    Refusal("a path", ("penalty=",), "a path takes penalties=[...], a list; for one penalty, use lf.fit"),
    Refusal(
        "a penalty",
        ("firth=True",),
        "firth=True is a penalty of its own, and cannot go with another; each alone copes with separation",
    ),
    Refusal(
        "a penalty",
        ("cluster=", "cov_type='cluster'", "cov_type='HC0'", "cov_type='HC1'", "cov_type='HC2'", "cov_type='HC3'"),
        "{other} cannot go with a penalty: shrunken coefficients have no valid standard errors, sandwich or other. "
        "To keep each cluster within one fold of a path, give folds= a column",
    ),
    Refusal(
        "a penalty",
        ("strata=", "family='ordinal'"),
        "{other} cannot go with a penalty, which is offered for binary and multinomial models without strata",
    ),
    *(
        Requirement(option, ("a penalty",), f"{option} describes a penalty, so it needs one, such as penalty=0.01")
        for option in ("l1_ratio=", "standardize=", "unpenalized=")
    ),
    Refusal(
        "strata=",
        ("link=",),
        "strata= needs the logit link: under no other does a set's number of events remove its intercept",
    ),
    Refusal(
        "strata=",
        ("absorbed effects",),
        "strata= cannot go with effects after |; it removes the effects of the sets, and others go in as factors",
    ),
    Refusal(
        "strata=",
        ("firth=True", "family="),
        "strata= cannot go with {other}: conditional logit is for two outcomes, with no penalty",
    ),
    Refusal(
        "strata=",
        ("cov_type='HC2'", "cov_type='HC3'"),
        "strata= cannot go with {other}, since a row of a matched set has no leverage of its own; use 'HC1'",
    ),
    Refusal(
        "strata=",
        ("fit_groups",),
        "fits by group take no strata=; choose each group with where=, or use an interaction",
    ),
    Refusal(
        "absorbed effects",
        ("a penalty", "firth=True", "family="),
        "effects after | cannot go with {other}: they are for two outcomes, by plain maximum likelihood. Write them "
        "before the | as factors, such as C(firm)",
    ),
    Refusal(
        "absorbed effects",
        ("cov_type='HC2'", "cov_type='HC3'"),
        "effects after | cannot go with {other}, which needs the leverage of each row on all the levels; use 'HC1'",
    ),
    Refusal(
        "absorbed effects",
        ("fit_groups",),
        "fits by group take no effects after |; write them as factors, such as C(year), or choose each group with "
        "where=",
    ),
    Refusal(
        "absorbed effects",
        ("start=",),
        "effects after | cannot go with start=: the work lies in the levels, which start from their own outcomes, so "
        "earlier slopes would save little; leave it out",
    ),
    Requirement(
        "bias_correction=True",
        ("absorbed effects",),
        "bias_correction=True corrects for absorbed effects, so the formula needs some, as in y ~ x | firm",
    ),
    Refusal(
        "bias_correction=True",
        ("sampling_weights=",),
        "bias_correction=True rests on rows of equal weight, so it cannot go with sampling_weights",
    ),
    Refusal("event=", ("trials=",), "event= has no meaning with trials=, where the response counts the successes"),
    Refusal(
        "family=",
        ("event=",),
        "event= has no meaning with family=, which models every outcome; C(y, ref=...) sets a multinomial's baseline",
    ),
    Refusal(
        "family=",
        ("trials=",),
        "trials count the successes among two outcomes; with family=, give each outcome a row and use freq_weights=",
    ),
    Refusal(
        "family=",
        ("firth=True", "link='cloglog'", "cov_type='HC2'", "cov_type='HC3'"),
        "{other} is only for the binary model, and cannot go with family=",
    ),
    Refusal("family='multinomial'", ("link=",), "family='multinomial' has only the logit link"),
    Refusal(
        "family='multinomial'",
        ("offset=",),
        "an offset has no meaning with family='multinomial', where each outcome has a linear predictor of its own",
    ),
    Refusal("firth=True", ("link=", "sampling_weights="), "firth=True needs the logit link and no sampling_weights"),
    Refusal(
        "cluster=",
        ("cov_type='nonrobust'", "cov_type='HC0'", "cov_type='HC2'", "cov_type='HC3'"),
        "cluster= sets the covariance itself, so {other} cannot go with it; leave that out",
    ),
    Refusal(
        "sampling_weights=",
        ("cov_type='nonrobust'",),
        'sampling_weights need sandwich errors, not cov_type="nonrobust"; repeated rows are freq_weights',
    ),
    Requirement(
        "cov_type='cluster'",
        ("cluster=",),
        "cov_type must be one of 'nonrobust' and 'HC0' to 'HC3', not 'cluster'; cluster= gives clustered errors",
    ),
)


def features_of(function: str, chosen: Mapping[str, Any], spec: Spec) -> frozenset[str]:
    """What a call asks for, spelt as the user would write it.

    The features are the function, as in `fit_groups`; each option that is not at its default, as in `link=`; and the
    value of each such literal or boolean, as in `link='probit'` and `firth=True`.
    """
    features = {function}
    for name, value in chosen.items():
        features.add(f"{name}=")
        option = OPTIONS.get(name)
        if option is not None and (option.choices or option.type is bool):
            features.add(f"{name}={value!r}")
    if spec.is_penalised:
        features.add("a penalty")
    if "penalties" in chosen:
        features.add("a path")
    if spec.is_penalised and function == "fit_groups":
        features.add("penalised groups")
    for role in spec.roles:  # the formula gives some itself
        features.add(f"{role}=")
    if spec.effects:
        features.add("absorbed effects")
    if spec.sparse:
        features.add("a sparse matrix")
    return frozenset(features)


def check_combination(features: frozenset[str]) -> None:
    """Raise the first rule that these features break."""
    for rule in _RULES:
        if rule.feature not in features:
            continue
        met = [other for other in rule.others if other in features]
        if isinstance(rule, Refusal) and met:
            raise DataError(rule.reason.replace("{other}", met[0]))
        if isinstance(rule, Requirement) and not met:
            raise DataError(rule.reason)
