"""`state_dict` and `load_state_dict`."""

import json
from itertools import islice

import numpy as np
import pytest
from support import DATA, assert_same_batches, jpegs
from support.datasets import Drawing, Numbers

import recfeed as rf
from recfeed import transforms as T

SOURCE = rf.Images(jpegs(11), range(11))
STEPS = [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]


class Shuffling:
    """A foreign sampler that depends on its epoch."""

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.random.default_rng(self.epoch).permutation(11))


CASES = {
    **{
        mode: {"shuffle": True, "last_batch": mode}
        for mode in ("keep", "discard", "rollover", "pad")
    },
    "weighted": {"sampler": rf.samplers.Weighted(range(11)), "last_batch": "rollover"},
    "pk": {"sampler": rf.samplers.PK([i % 3 for i in range(11)], 2, 2), "batch_size": None},
    "foreign": {"sampler": Shuffling(), "last_batch": "rollover"},
    "foreign batches": {"sampler": [[1, 2, 3], [4], [5, 6]], "batch_size": None},
    "mixed": {"steps": [*STEPS, T.MixUp(num_classes=11)], "shuffle": True},
}


def three_epochs(loader):
    while loader.epoch < 3:
        yield from loader


@pytest.mark.parametrize("case", CASES)
def test_resuming_at_any_step_gives_the_same_batches(case):
    def make(workers):
        return rf.Loader(
            SOURCE,
            **{"steps": STEPS, "batch_size": 4, "seed": 7, "workers": workers, **CASES[case]},
        )

    expected = list(three_epochs(make(0)))
    for stop in range(len(expected) + 1):
        first, second = make(3), make(2)
        seen = list(islice(three_epochs(first), stop))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert_same_batches(seen + list(three_epochs(second)), expected)


def test_user_code_in_processes_resumes_with_its_draws():
    def make(workers):
        return rf.Loader(Drawing(), batch_size=5, shuffle=True, workers=workers)

    with make(3) as first, make(1) as second:
        seen = list(islice(three_epochs(first), 7))
        second.load_state_dict(first.state_dict())
        assert_same_batches(seen + list(three_epochs(second)), list(three_epochs(make(0))))


def test_nothing_is_replayed():
    class Vast(Numbers):
        def __getitem__(self, index):
            reads.append(index)
            return index

    reads = []
    loader = rf.Loader(Vast(10**12), batch_size=4, shuffle=True, workers=0)
    loader.load_state_dict({**loader.state_dict(), "epoch": 50, "position": 10**12 - 6})
    assert [len(batch) for batch in loader] == [4, 2]
    assert len(reads) == 6


def test_a_resume_outlasts_set_epoch_and_an_unused_iterator():
    first, second = (rf.Loader(SOURCE, batch_size=4) for _ in range(2))
    first.set_epoch(5)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    second.set_epoch(5)
    iter(second)
    assert [batch.indices[0] for batch in second.replace(batch_size=3)] == [4, 7, 10]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 8}, "seed 8.*has 7"),
        ({"length": 12}, "length 12.*has 11"),
        ({"order": "sequential"}, "order 'sequential'"),
        ({"version": 3}, "version 3"),
        ({"version": 2}, "agreed_by"),
        ({"position": 12}, "position"),
        ({"epoch": "1"}, "epoch"),
        ({"carried": [11]}, "carried"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(change, words):
    loader = rf.Loader(SOURCE, batch_size=4, shuffle=True, seed=7)
    with pytest.raises(rf.ConfigError, match=words):
        loader.load_state_dict({**loader.state_dict(), **change})
    assert len(list(loader)) == 3


@pytest.mark.parametrize(("version", "seed"), [(1, 7), (2, 7), (2, 8)])
def test_a_stored_state_goes_on_as_it_did_when_it_was_saved(version, seed):
    """Both the order and each sample's draws are part of the format. Version 2 brings its seed."""
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (1, 200, 3))
    loader = rf.Loader(
        [(ramp, 0)] * 11,
        [T.RandomCrop(1)],
        batch_size=4,
        shuffle=True,
        seed=seed,
        dtype="uint8",
        workers=0,
    )
    loader.load_state_dict(json.loads((DATA / "formats" / f"state-v{version}.json").read_text()))
    got = [[batch.indices.tolist(), batch.images[:, 0, 0, 0].tolist()] for batch in loader]
    assert got == json.loads((DATA / "formats" / "state-v1-batches.json").read_text())
