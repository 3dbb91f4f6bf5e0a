"""A kind of model that lacks a member of `Fit` says why."""

import logitfast as lf
import pytest
from format2_kinds import FIXTURES


@pytest.mark.parametrize(
    ("kind", "member", "reason"),
    [
        ("absorbed", "report", "covariance of the effects"),
        ("conditional", "predict", "no absolute probabilities"),
        ("multinomial", "auc", "one event against the rest"),
        ("ordinal", "influence", "one event against the rest"),
        ("penalised", "bse", "the penalty biases"),
        ("penalised-multinomial", "roc", "one event against the rest"),
        ("path", "predict", r"path\.best\.predict"),
        ("path", "pvalues", "the penalty biases"),
        ("groups", "odds_ratios", r"fits\[key\]\.odds_ratios"),
    ],
)
def test_the_error_gives_the_reason(kind, member, reason):
    model = lf.load(FIXTURES / f"{kind}.json")
    assert not hasattr(model, member)
    with pytest.raises(lf.NoInferenceError, match=reason):
        getattr(model, member)
    with pytest.raises(AttributeError, match="has no attribute 'sumary'"):
        _ = model.sumary
