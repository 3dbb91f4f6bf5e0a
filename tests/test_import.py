import subprocess
import sys

import logitfast as lf


def test_a_fit_loads_no_analysis_reader_or_optional_library():
    code = (
        "import sys, numpy, logitfast;"
        "logitfast.fit_arrays(numpy.arange(4.0)[:, None], numpy.array([0, 1, 0, 1]));"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    lazy = [f"analysis.{name}" for name in lf.analysis.__all__] + ["export", "groups", "render", "sources.opening"]
    assert "logitfast.api" in loaded
    assert not loaded & {"pandas", "scipy", "matplotlib", "pyarrow.compute", *(f"logitfast.{name}" for name in lazy)}


def test_every_public_name_can_be_reached():
    assert [name for name in lf.__all__ if not hasattr(lf, name)] == []
    assert not hasattr(lf, "absent")
    assert not hasattr(lf.analysis, "absent")
