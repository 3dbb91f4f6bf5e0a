"""logitfast in a fresh process: the command line, and the import."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyarrow.parquet

from benches.adapters import Outcome
from benches.data import Data

PROGRAM = Path(sysconfig.get_path("scripts")) / "logitfast"


def _run(*command) -> str:
    """With bytecode cached, as it is for an installed package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def fit(data: Data, kind: str):
    model = data.folder / "model.json"

    def saved():
        import logitfast

        loaded = logitfast.load(model)
        return Outcome(loaded.params, loaded.bse)

    def run():
        _run(PROGRAM, "fit", data.formula, data.file(kind), "--save", model)
        return saved

    return run


def predict(data: Data, copies: int = 1):
    """The model is fitted here and on a few rows, so that the peak memory of child processes is the scoring's own."""
    import logitfast

    model, files = data.folder / "scorer.json", data.files(copies)
    with pyarrow.parquet.ParquetFile(files[0], pre_buffer=False, buffer_size=1 << 16) as file:
        logitfast.fit(data.formula, next(file.iter_batches(5000))).save(model)
    return lambda: _run(PROGRAM, "predict", model, *files, "-o", data.folder / "scored.parquet")


def import_time(data: Data):
    code = "import numpy, pyarrow, time; t = time.perf_counter(); import logitfast; print(time.perf_counter() - t)"
    return lambda: Outcome(seconds=float(_run(sys.executable, "-c", code)))


def start_python(data: Data):
    """The floor under any command."""
    return lambda: _run(sys.executable, "-c", "import numpy, pyarrow")
