"""From one epoch to the next: changes to the user's objects, several iterators, and Ctrl-C."""

import itertools
import os
import random
import signal
import sys
import threading

import numpy as np
import pytest
from support import jpegs
from support.scripts import run_script

import recfeed as rf
from recfeed import transforms as T

SOURCE = rf.Images(jpegs(8), range(8))
OFFSETS = {"all": 0}


class Labelled:
    shift = 0

    def __init__(self):
        self.stage, self.labels, self.rows = 0, np.zeros(300, np.int64), [[0]] * 4

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        label = self.stage + self.shift + self.labels[index] + self.rows[index][0] + OFFSETS["all"]
        return os.getpid(), int(label)


def labels_of(loader):
    return [label for _, labels in loader for label in labels.tolist()]


def indices_of(batches):
    return [index for batch in batches for index in batch.indices.tolist()]


@pytest.mark.parametrize("isolation", ["process", "fork", "thread"])
def test_each_kind_of_change_shows_in_the_next_epoch(isolation, monkeypatch):
    dataset = Labelled()
    changes = [
        lambda: None,
        lambda: setattr(dataset, "stage", 1),
        lambda: dataset.labels.fill(1),
        lambda: dataset.rows[0].insert(0, 1),
        lambda: monkeypatch.setattr(Labelled, "shift", 1),
        lambda: monkeypatch.setitem(OFFSETS, "all", 1),
    ]
    with rf.Loader(dataset, batch_size=2, workers=1, isolation=isolation) as loader:
        for label, change in enumerate(changes):
            change()
            assert labels_of(loader) == [label] * 4


@pytest.mark.parametrize("isolation", ["process", "fork"])
def test_workers_last_while_nothing_changes(isolation):
    dataset = Labelled()
    dataset.itself, dataset.generator, dataset.draw = dataset, random.Random(), lambda: dataset
    dataset.lock = threading.Lock() if isolation == "fork" else None
    pids = set()
    with rf.Loader(dataset, batch_size=2, workers=1, isolation=isolation) as loader:
        for _ in range(3):
            pids.update(pid for batch, _ in loader for pid in batch.tolist())
            dataset.generator.random()
    assert len(pids) == 1


def test_a_scripts_globals_and_its_steps_are_followed(tmp_path):
    text = """
        import os, numpy as np, recfeed as rf

        class Add:
            amount = 0

            def __call__(self, image):
                return np.array([STAGE + self.amount, os.getpid()], np.float64)

        step = Add()
        loader = rf.Loader([(np.zeros((2, 2, 3), np.uint8), 0)], [step], batch_size=1, workers=1)
        seen = []
        for epoch, (STAGE, Add.amount) in enumerate([(0, 0), (0, 0), (1, 0), (1, 1)]):
            seen += [images[0].tolist() for images, _ in loader]
        print([int(value) for value, _ in seen], seen[0] == seen[1])
    """
    assert run_script(tmp_path, text) == "[0, 0, 1, 2] True"


def test_a_change_to_torchvisions_transform_shows(v2):
    resize = v2.Resize((8, 8))
    loader = rf.Loader(SOURCE, v2.Compose([resize]), batch_size=8, workers=1)
    for side in (8, 12):
        resize.size = [side, side]
        assert [batch.images.shape[-1] for batch in loader] == [side]


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 1, "isolation": "fork"}])
def test_a_data_set_may_grow_and_shrink(options):
    dataset = Labelled()
    with rf.Loader(dataset, batch_size=2, shuffle=True, **options) as loader:
        for count in (4, 7, 2):
            dataset.rows = [[label] for label in range(count)]
            assert len(loader) == -(-count // 2)
            batches = itertools.islice(loader, len(loader))  # as a trainer counts them
            assert sorted(labels_of(batches)) == list(range(count))


@pytest.mark.parametrize("asks_for_the_end", [True, False])
def test_a_built_in_source_is_read_across_the_end_of_an_epoch(asks_for_the_end):
    loader = rf.Loader(SOURCE, [T.CenterCrop(8)], batch_size=2, workers=1, prefetch=2)
    list(itertools.islice(loader, None if asks_for_the_end else 4))
    ahead = [item for item in loader._workers.prefetcher.pending if item.request]
    loader.set_epoch(1)
    iter(loader)
    assert [item.request.indices.tolist() for item in ahead] == [[0, 1], [2, 3]]
    assert list(loader._workers.prefetcher.pending) == ahead


class Unrepeatable:
    """Another order each time that it is read, as torch's RandomSampler has."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __iter__(self):
        yield from self.generator.permutation(8).tolist()


ORDERS = {
    "shuffled": lambda: {"shuffle": True},
    "ours": lambda: {"sampler": rf.samplers.Weighted([1] * 8, replacement=False)},
    "foreign": lambda: {"sampler": Unrepeatable()},
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("workers", [0, 1])
def test_zipped_iterators_take_an_epoch_each(order, workers):
    loader, plain = (
        rf.Loader(SOURCE, batch_size=2, workers=workers, **ORDERS[order]()) for _ in "ab"
    )
    for _ in range(2):
        sides = zip(*zip(loader, loader, strict=True), strict=True)
        assert list(map(indices_of, sides)) == [indices_of(plain), indices_of(plain)]


def next_with_interrupt(batches, moment):
    """Ctrl-C comes as the n-th Python function is entered. Also tells whether there was one."""
    calls, delivered = itertools.count(1), []
    sys.settrace(lambda *_: signal.raise_signal(signal.SIGINT) if next(calls) == moment else None)
    try:
        delivered.append(next(batches))
    except (KeyboardInterrupt, StopIteration):
        pass
    finally:
        sys.settrace(None)
    return delivered, next(calls) > moment


@pytest.mark.parametrize("before", [0, 1, 4])
@pytest.mark.parametrize(
    ("order", "resumes"), [("shuffled", False), ("shuffled", True), ("foreign", False)]
)
def test_ctrl_c_anywhere_in_next_loses_no_batch(order, resumes, before):
    def make():
        return rf.Loader(SOURCE, batch_size=2, workers=1, **ORDERS[order]())

    expected = indices_of(make())
    for moment in itertools.count(1):
        with make() as loader:
            batches = iter(loader)
            seen = list(itertools.islice(batches, before))
            delivered, was_pressed = next_with_interrupt(batches, moment)
            if resumes and loader.epoch == 0:
                batches = make()
                batches.load_state_dict(loader.state_dict())
            assert indices_of([*seen, *delivered, *batches]) == expected, moment
        if not was_pressed:
            break
    assert moment > 5
