"""With a wide factor, leverages come from part of the inverse information. Dense dummies use all of it."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import make_table
from numpy.testing import assert_allclose


@pytest.mark.parametrize("options", [{"firth": True}, {"cov_type": "HC2"}, {"cov_type": "HC3"}], ids=str)
@pytest.mark.parametrize("gap", [1, 1e-4], ids=["apart", "nearly-dependent"])
def test_a_wide_factor_gives_what_its_dummies_give(options, gap):
    table = make_table(3000)
    table = table.assign(k=pd.Categorical(np.arange(len(table)) % 60), u=table.x + gap * (table.z - 50) / 10)
    dummies = pd.get_dummies(table[["g", "k"]], drop_first=True, dtype=float)
    want = lf.fit_arrays(pd.concat([table[["x", "u"]], dummies], axis=1), table.y, **options)
    got = lf.fit("y ~ x + u + g + k", table, **options)
    assert_allclose(got.params, want.params, rtol=1e-6, atol=1e-8)
    assert_allclose(got.bse, want.bse, rtol=1e-6)
