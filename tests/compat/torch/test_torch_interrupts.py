"""Ctrl-C inside the drop-in's `next`."""

import itertools
import signal
import sys

import pytest
from support import jpegs

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")

from recfeed.compat.torch import DataLoader  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def default_handler():
    """A process that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from ((0, index) for index in range(10))


def interrupted(batches, moment):
    """Press Ctrl-C as `next` enters its n-th function. The batch, if that moment never comes."""
    calls = itertools.count()

    def trace(*_):
        if next(calls) == moment:
            signal.raise_signal(signal.SIGINT)

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        batch = next(batches)
    except KeyboardInterrupt:
        return None
    finally:
        sys.settrace(before)
    assert next(calls) <= moment, "the interrupt was swallowed"
    return batch


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("kind", ["list", "stream", "folder"])
def test_no_batch_is_lost_or_repeated(tmp_path, kind, count):
    dataset = Stream() if kind == "stream" else [(0, index) for index in range(10)]
    if kind == "folder":
        for index in range(10):
            (tmp_path / str(index)).mkdir()
            (tmp_path / f"{index}/0.jpg").write_bytes(jpegs(1)[0])
        dataset = torchvision.datasets.ImageFolder(tmp_path, torchvision.transforms.ToTensor())
    loader = DataLoader(dataset, 2, num_workers=count, persistent_workers=bool(count))
    for moment in itertools.count():
        batches = iter(loader)
        got = [next(batches), batch := interrupted(batches, moment), *batches]
        assert [i for each in got if each for i in each[1].tolist()] == list(range(10)), moment
        if batch:
            break
    assert moment > 10


def test_a_second_ctrl_c_gets_out_of_a_sampler():
    presses = []

    def sampler():
        for press in range(3):
            presses.append(press)
            signal.raise_signal(signal.SIGINT)
        yield 0

    with pytest.raises(KeyboardInterrupt):
        next(iter(DataLoader([0], sampler=sampler())))
    assert presses == [0, 1]


def test_the_first_gets_out_of_a_sample():
    reached = []

    class Pressing(list):
        def __getitem__(self, index):
            signal.raise_signal(signal.SIGINT)
            reached.append(index)

    with pytest.raises(KeyboardInterrupt):
        next(iter(DataLoader(Pressing([0]))))
    assert not reached
