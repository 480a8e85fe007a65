"""Memory is given back as soon as it is no longer needed, and without the collector's help."""

import gc
import sys

import pytest
from support import encode, jpegs, picture
from support.scripts import run_script

import recfeed as rf
from recfeed import transforms as T
from recfeed._loader.partial_batch import PartialBatch
from recfeed._loader.workers import processes
from recfeed._sources.chunk import Chunk

pytestmark = pytest.mark.filterwarnings("ignore::recfeed.DataWarning")


class Keyed:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return {0: 0, 2: 2, 3: 3}[index]


@pytest.fixture
def damaged():
    jpeg, png = encode(picture(32, 32, 0)), encode(picture(32, 32, 0), kind="PNG")
    return rf.Images([jpeg, jpeg[:-40], jpeg[:200], png[:-400], b"no image", jpeg], [0] * 6)


@pytest.fixture
def left_over():
    """Counts the chunks and unfinished batches that have been made since, and still live."""

    def count():
        return sum(type(each) in (Chunk, PartialBatch) for each in gc.get_objects())

    gc.collect()
    before = count()
    gc.disable()
    yield lambda: count() - before
    gc.enable()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_bad_sample_does_not_keep_its_batch(damaged, left_over, on_error, workers):
    options = {"batch_size": 6, "workers": workers, "isolation": "thread", "on_error": on_error}
    for source, bad in ((damaged, 4), (Keyed(), 1)):
        with rf.Loader(source, **options) as loader:
            assert len(list(loader)) == 1
        assert len(loader.errors) == bad
        assert left_over() == 0


def test_an_error_that_was_raised_does_not_keep_its_batch(damaged, left_over):
    with rf.Loader(damaged, batch_size=6, workers=2) as loader, pytest.raises(rf.SampleError):
        list(loader)
    assert left_over() == 0


def test_the_users_own_exception_is_still_the_cause():
    with pytest.raises(rf.SampleError) as raised:
        list(rf.Loader(Keyed(), batch_size=4, workers=0))
    assert isinstance(raised.value.__cause__, KeyError)
    assert raised.value.__cause__.__traceback__


def test_the_errors_of_packing_do_not_keep_their_chunks(damaged, left_over, tmp_path):
    packed = rf.pack(damaged, tmp_path / "set.rec", on_error="skip")
    gc.collect()
    assert any("Traceback" in str(error.__cause__) for error in packed.errors)
    assert left_over() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it is about glibc's arenas")
def test_closed_loaders_leave_no_batch_in_memory(tmp_path):
    text = """
        import psutil, recfeed as rf
        from support import encode, jpegs, picture
        source = rf.Images([encode(picture(224, 224, 0))] * 128)
        before = psutil.Process().memory_info().rss
        for _ in range(6):
            with rf.Loader(source, batch_size=48, workers=4) as loader:
                assert sum(len(batch.indices) for batch in loader) == 128
            del loader
        print(psutil.Process().memory_info().rss - before)
    """
    assert int(run_script(tmp_path, text)) < 48 * 3 * 224 * 224 * 4


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_that_no_memory_can_hold_is_no_fault_of_its_samples(workers):
    source, steps = rf.Images(jpegs(1) * 10_000), [T.Resize((13_000, 13_000))]
    with rf.Loader(source, steps, batch_size=10_000, workers=workers, on_error="skip") as loader:
        with pytest.raises(MemoryError, match="20,280,000,000,000 bytes"):
            next(iter(loader))
        assert not loader.errors


def test_many_workers_keep_no_more_batches_in_flight_than_fit_the_cap(monkeypatch):
    batch_bytes = 2 * 3 * 200 * 200 * 4
    steps = [T.Resize((200, 200)), lambda image: image]
    with rf.Loader(
        rf.Images(jpegs(1) * 80), steps, batch_size=2, workers=6, isolation="fork"
    ) as loader:
        for cap, ahead in ((processes.MAX_BYTES_IN_FLIGHT, 13), (6.5 * batch_bytes, 5), (1, 2)):
            monkeypatch.setattr(processes, "MAX_BYTES_IN_FLIGHT", cap)
            batches = iter(loader)
            for _ in range(20):
                next(batches)
            assert f"{ahead} batches ahead" in loader.explain()
            assert len(loader._workers.prefetcher.pending) == ahead
