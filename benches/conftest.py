"""The fixtures of a run: the data on disk, and a record of the machine."""

import json
import os
import platform
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import psutil
import pytest
from pytest_benchmark.plugin import get_cpu_info

from benches import results
from benches.generate import generate

PACKAGES = """logitfast numpy scipy pandas pyarrow polars
glum scikit-learn statsmodels rustystats polars-ds dask dask-glm pyspark fereg pyfixest liblinear-multicore"""


@pytest.fixture(scope="session")
def data_for():
    """Generates a problem on first use, and removes the one before it."""
    with tempfile.TemporaryDirectory(prefix="logitfast-bench-") as root:
        current, folder = None, Path(root) / "data"

        def provide(problem):
            nonlocal current
            if problem != current:
                shutil.rmtree(folder, ignore_errors=True)
                current = problem
            return generate(problem, folder)

        yield provide


@pytest.fixture(scope="session", autouse=True)
def _record_machine():
    installed = {package.name.replace("_", "-"): package.version for package in metadata.distributions()}
    cpu = get_cpu_info().get("brand_raw", platform.machine())
    gibibytes = psutil.virtual_memory().total / 2**30
    versions = {name: installed[name] for name in PACKAGES.split() if name in installed}
    machine = {
        "hardware": f"{cpu}, {os.cpu_count()} cores, {gibibytes:.0f} GiB, {platform.system()} {platform.machine()}",
        "versions": {"Python": platform.python_version()} | versions,
    }
    results.MACHINE.parent.mkdir(parents=True, exist_ok=True)
    results.MACHINE.write_text(json.dumps(machine, indent=2) + "\n", "utf-8")
