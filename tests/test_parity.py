import pickle

import logitfast as lf
import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from conftest import make_table, outcomes
from logitfast import _core
from logitfast.fitting import opening
from logitfast.sources.memory.frames import ArrowTable, table_frame
from logitfast.sources.source import Settings


def converged(y, X, **options):
    """A second run from the optimum, since statsmodels takes its errors from the step before the last."""
    model = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), **options)
    return model.fit(start_params=model.fit(tol=1e-13).params, tol=1e-13)


def assert_parity(fit, want, predictions):
    for name in ("params", "bse", "pvalues", "llf", "llnull", "deviance", "null_deviance", "aic", "df_model"):
        np.testing.assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-8, err_msg=name)
    np.testing.assert_allclose(fit.conf_int(), want.conf_int(), rtol=1e-8)
    np.testing.assert_allclose(predictions, want.fittedvalues, rtol=1e-8)


def test_spector():
    data = sm.datasets.spector.load_pandas()
    fit = lf.fit("GRADE ~ GPA + TUCE + PSI", data.data)
    assert_parity(fit, converged(data.endog, data.exog), fit.predict(data.data))
    want = sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=0, tol=1e-14)
    got = [fit.bic, fit.llr, fit.llr_pvalue, fit.pseudo_r2["mcfadden"]]
    np.testing.assert_allclose(got, [want.bic, want.llr, want.llr_pvalue, want.prsquared], rtol=1e-8)


def test_fair():
    data = sm.datasets.fair.load_pandas()
    fit = lf.fit("I(affairs > 0) ~ .", data.data)
    assert_parity(fit, converged((data.endog > 0) * 1.0, data.exog), fit.predict(data.data))


def test_star98():
    data = sm.datasets.star98.load_pandas()
    fit = lf.fit("NABOVE ~ .", data.exog.join(data.endog), trials="NABOVE + NBELOW")
    assert_parity(fit, converged(data.endog, data.exog), fit.predict(data.exog))


@pytest.mark.parametrize("seed", range(12))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    rows, width = int(rng.integers(200, 4000)), int(rng.integers(1, 20))
    latent = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    X = (latent + rng.normal(size=width)) * 10.0 ** rng.integers(-2, 3, width)
    y = outcomes(rng, latent @ rng.normal(size=width) / width - 0.5)
    options = {"offset": rng.normal(size=rows) / 3} if seed % 2 else {}
    options |= {"freq_weights": rng.integers(1, 5, rows)} if seed % 3 == 0 else {}
    fit = lf.fit_arrays(X, y, **options)
    assert_parity(fit, converged(y, X, **options), fit.predict(X, offset=options.get("offset")))


class TwoPartitions(ArrowTable):
    """Requests and sums cross a pickle, as they would between machines."""

    threads, sample, requests = 1, None, 0

    def scan(self, columns, screen, request):
        table = self.arrow(columns)
        self.halves = [table_frame(part, screen, 1) for part in (table[:777], table[777:])]
        scanned = self.run(request).scanned()
        self.rows = scanned["rows"]
        return self, scanned

    def run(self, request):
        self.requests += 1
        sent = pickle.dumps(request)
        first, second = (pickle.loads(pickle.dumps(half.run(pickle.loads(sent)))) for half in self.halves)
        assert isinstance(first, _core.Sums)
        return first.merge(second)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "w"}, {"cluster": "site"}, {"firth": True}])
def test_a_source_that_merges_two_partitions_gives_the_direct_fit(monkeypatch, options):
    table, formula = pa.table(make_table(2000).sort_values(["g", "y"])), "y ~ scale(x) * g + bs(z, df=4) + h"
    want, source = lf.fit(formula, table, **options), TwoPartitions(table, Settings())
    monkeypatch.setattr(opening, "open_source", lambda *_: source)
    got = lf.fit(formula, None, **options)
    assert source.requests > got.n_iter > 0
    np.testing.assert_allclose([got.params, got.bse], [want.params, want.bse], rtol=1e-8)


def test_an_earlier_fit_as_the_start_saves_passes(table):
    first = lf.fit("y ~ x + z + g", table)
    again = lf.fit("y ~ g + z + x", table, start=first)
    assert again.n_iter < first.n_iter
    np.testing.assert_allclose(again.params[first.params.index], first.params, rtol=1e-10)
