"""Threads, interrupts, forks and memory."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import logitfast as lf
import numpy as np
import pytest
import scipy.sparse
from conftest import make_table, outcomes

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and address-space limits")


def run_script(text):
    setup = "import logitfast as lf, numpy as np\nrng = np.random.default_rng(0)\n"
    done = subprocess.run(
        [sys.executable, "-c", setup + textwrap.dedent(text)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def arrays(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, outcomes(rng, X @ rng.normal(0, columns**-0.5, columns))


def bits(fit):
    return fit.params.to_numpy().tobytes(), fit.cov_params().to_numpy().tobytes(), fit.llf


def workloads():
    data = make_table(120_000).assign(k=lambda d: np.arange(len(d)) % 500)
    yield "tall", lambda **options: lf.fit_arrays(*arrays(200_000, 12), **options)
    yield "very wide", lambda **options: lf.fit_arrays(*arrays(6000, 400), **options)
    yield "factors", lambda **options: lf.fit("y ~ x * g + C(k) + C(site)", data, cov_type="HC3", **options)
    yield "clusters", lambda **options: lf.fit("y ~ bs(x, df=5) + g", data, cluster="k", **options)
    X = scipy.sparse.random_array((60_000, 200), density=0.03, rng=0)
    yield "sparse", lambda **options: lf.fit_arrays(X, data.y[:60_000], **options)


@pytest.mark.parametrize("fit", [pytest.param(fit, id=name) for name, fit in workloads()])
def test_any_number_of_threads_gives_the_same_bits(fit):
    assert bits(fit(threads=1)) == bits(fit(threads=2)) == bits(fit(threads=7))


def test_ordinary_tall_data_takes_three_passes_over_all_rows():
    trace = lf.fit_arrays(*arrays(1_500_000, 10)).trace
    assert (trace.rows == 1_500_000).sum() <= 3
    assert trace.rows.sum() < 3.5 * 1_500_000


def test_fits_run_from_several_python_threads_at_once():
    problems = [arrays(60_000 + k, 6) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda problem: bits(lf.fit_arrays(*problem)), problems))
    assert together == [bits(lf.fit_arrays(*problem)) for problem in problems]


@posix
def test_a_forked_child_can_fit_after_its_parent_has():
    script = """
        import os, signal
        X, y = rng.normal(size=(200_000, 5)), rng.integers(0, 2, 200_000)
        parent = lf.fit_arrays(X, y, threads=2).llf
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(lf.fit_arrays(X, y, threads=2).llf != parent))
        print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == ["0"]


@posix
def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    # Unless it is interrupted, this fit, whose rows take no memory, outlasts the script's timeout.
    script = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X, y = np.broadcast_to(rng.normal(size=(1, 3000)), (10**7, 3000)), rng.integers(0, 2, 10**7, dtype=np.int8)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            lf.fit_arrays(X, y, threads=2)
        except KeyboardInterrupt:
            print("stopped", lf.fit_arrays(rng.normal(size=(100_000, 3)), y[:100_000], threads=2).nobs)
    """
    assert run_script(script) == ["stopped", "100000"]


def test_a_thread_that_outlives_the_main_script_can_read_files(tmp_path):
    make_table(20_000).to_parquet(path := tmp_path / "rows.parquet")
    script = f"""
        import threading
        def late():
            threading.main_thread().join()
            print(*(lf.fit("y ~ x", {str(path)!r}, memory_limit=limit).nobs for limit in (None, "100kB")))
        threading.Thread(target=late).start()
    """
    assert run_script(script) == ["20000", "20000"]


@posix
def test_running_out_of_memory_raises():
    script = """
        import resource
        data = {"y": np.arange(40_000) // 10_000 % 2, "k": np.arange(40_000) % 10_000}
        lf.fit("y ~ k", data, threads=2).params
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 300_000_000, resource.RLIM_INFINITY))
        fit = lf.fit("y ~ C(k)", data, threads=2, memory_limit="100GB")
        robust = lambda: lf.fit("y ~ C(k)", data, cov_type="HC0", threads=2, memory_limit="100GB")
        for needs_whole_covariance in [robust, fit.cov_params, fit.wald_tests, lambda: fit.predict_interval(data)]:
            try:
                needs_whole_covariance()
            except MemoryError as error:
                print(isinstance(error, lf.LogitfastError))
        print(np.isfinite(fit.bse).sum(), lf.fit("y ~ k", data).nobs)
    """
    assert run_script(script) == [*["True"] * 4, "10000", "40000"]


def test_importing_and_fitting_leave_the_heavy_libraries_alone():
    script = """
        import sys
        print(lf.fit_arrays(rng.normal(size=(50, 2)), np.arange(50) % 2).nobs)
        print(*sorted({"pandas", "scipy", "tqdm", "matplotlib", "pyarrow.compute"} & set(sys.modules)))
    """
    assert run_script(script) == ["50"]


def test_omp_num_threads_is_the_default(monkeypatch):
    from logitfast.sources.source import Settings

    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", "1")
    assert (Settings().thread_count(), Settings(threads=3).thread_count()) == (1, 3)


@posix
def test_an_id_column_is_refused_before_it_is_coded():
    script = """
        import pyarrow as pa
        def peak():
            return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) // 1000
        rows = np.arange(2_000_000)
        data = pa.table({"y": rows % 2, "id": pa.array(rows).cast(pa.string())})
        lf.fit("y ~ id", data.slice(0, 8), firth=True)
        before = peak()
        try:
            lf.fit("y ~ id", data)
        except lf.TooLargeError:
            print(peak() - before < 50)
    """
    assert run_script(script) == ["True"]
