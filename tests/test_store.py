"""Keeping, re-reading and spilling rows under a memory limit."""

import errno
import io
import tempfile
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logitfast.errors import DataError
from logitfast.sources import limit as memory
from logitfast.sources import progress
from logitfast.sources.opening import open_reader
from logitfast.sources.reader import Batch, Needs
from logitfast.sources.store import Store, prefetch

ROWS = 100_000
TABLE = pa.table({"x": np.arange(ROWS), "g": pa.array([f"g{i // 1000}" for i in range(ROWS)])})


@pytest.fixture(params=["file", "stream"])
def data(request, tmp_path):
    if request.param == "stream":
        return TABLE.to_reader(max_chunksize=777)
    pq.write_table(TABLE, tmp_path / "t.parquet", row_group_size=30_000)
    return tmp_path / "t.parquet"


def store_of(data, limit):
    return Store(open_reader(data, Needs(["x", "g"])), ["x", "g"], limit, None)


def rows_of(batches):
    return pa.concat_tables(batch.table for batch in batches).cast(TABLE.schema)


def test_data_that_fits_is_kept_and_not_visited(data):
    with store_of(data, 10**8) as store:
        store.fill(pytest.fail)
        assert store.complete and store.rows == ROWS and store.sample is None and list(store.rest()) == []
        assert rows_of(store.kept) == TABLE


@pytest.mark.parametrize("limit", [1000, 10**6])
def test_data_that_does_not_fit_is_visited_once_and_comes_again_the_same(data, limit):
    visited = []
    with store_of(data, limit) as store:
        store.fill(visited.append)
        assert not store.complete and rows_of(visited) == TABLE
        assert store.nbytes == sum(batch.table.nbytes for batch in visited)
        assert sum(batch.table.nbytes for batch in store.kept) < limit
        assert [*store.kept, *store.rest()] == [*store.kept, *store.rest()] == visited


@pytest.mark.parametrize("limit", [200_000, 1_500_000])
def test_the_sample_is_small_and_spans_the_input(data, limit):
    with store_of(data, limit) as store:
        store.fill(lambda batch: None)
    x = store.sample["x"].to_numpy()
    assert store.sample.get_total_buffer_size() <= limit / 7 and 500 < len(x) < ROWS / 15
    assert np.histogram(x, 4, (0, ROWS))[0] == pytest.approx(len(x) / 4, abs=40)
    assert store.sample["g"].to_pylist() == [f"g{i // 1000}" for i in x]


def test_an_abandoned_pass_leaves_no_thread_and_no_file(data, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("spill")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.raises(KeyboardInterrupt), store_of(data, 10**5) as store:
        store.fill(lambda batch: None)
        rest = store.rest()
        next(rest)
        raise KeyboardInterrupt
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("logitfast")]
    assert list(folder.iterdir()) == []


def test_a_full_disk_names_the_folder(monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    monkeypatch.setattr(tempfile, "tempdir", "/scratch")
    with pytest.raises(DataError, match=r"/scratch.*No space left"), store_of(TABLE.to_reader(), 10**5) as store:
        store.fill(lambda batch: None)


def test_a_source_that_gives_other_rows_again_is_an_error():
    class Shrinking:
        rereadable, rows, count = True, None, 4

        def batches(self, columns, batch_bytes, skip=0):
            self.count -= 1
            return (Batch(TABLE, "t.parquet", ROWS * number) for number in range(skip, self.count))

    with Store(Shrinking(), ["x", "g"], 1000, False) as store:
        store.fill(lambda batch: None)
        with pytest.raises(DataError, match=r"t\.parquet changed"):
            list(store.rest())


def test_prefetch_keeps_order_and_passes_errors_on():
    items = prefetch(6 // number for number in (1, 2, 0))
    assert [next(items), next(items)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_sizes_are_read_as_people_write_them():
    sizes = ["2GB", "256MiB", "1.5 kb", "100", 4096, 2e9, np.int64(7)]
    assert list(map(memory.limit_bytes, sizes)) == [2 * 10**9, 256 << 20, 1500, 100, 4096, 2 * 10**9, 7]
    assert memory.limit_bytes(None) > 10**7


@pytest.mark.parametrize("size", ["lots", "", "-1GB", "0MB", 0, True, float("nan"), [1]])
def test_a_bad_size_is_refused(size):
    with pytest.raises(DataError, match="memory_limit"):
        memory.limit_bytes(size)


def test_container_limits_are_found_up_the_tree(tmp_path):
    for name, text in {
        "proc/self/cgroup": "4:cpu,memory:/docker/abc\n0::/pod/job\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "2000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory._cgroup_limits(tmp_path)) == [3000, 2000]


@pytest.mark.parametrize(
    ("setting", "delay", "shown"), [(True, 0, True), (True, 1e9, False), (None, 0, False), (False, 0, False)]
)
def test_the_bar_shows_on_long_work_when_wanted(capsys, monkeypatch, setting, delay, shown):
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    batches = [Batch(TABLE, "", 0)] * 2
    assert list(progress.track(batches, 2 * ROWS, "reading", setting)) == batches
    out, err = capsys.readouterr()
    assert out == "" and ("reading:  50%" in err) == shown
