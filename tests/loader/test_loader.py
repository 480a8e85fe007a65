"""The loader's own options, on built-in steps."""

import os
import sys
from itertools import cycle, islice

import numpy as np
import pytest
from support import assert_same_batches, decode, jpegs, write_rec
from support.resources import own_threads
from support.scripts import run_script
from support.waiting import eventually

import recfeed as rf
from recfeed import transforms as T

STEPS = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return rf.open(write_rec(tmp_path_factory.mktemp("loader") / "ten.rec", jpegs(10)))


def order(loader):
    return [batch.indices.tolist() for batch in loader]


@pytest.mark.parametrize(
    ("last_batch", "epochs"),
    [
        ("keep", ["0123 4567 89"] * 2),
        ("discard", ["0123 4567"] * 2),
        ("pad", ["0123 4567 89--"] * 2),
        ("rollover", ["0123 4567", "8901 2345 6789", "0123 4567"]),
    ],
)
@pytest.mark.parametrize("workers", [0, 2])
def test_last_batch(source, last_batch, epochs, workers):
    loader = rf.Loader(source, batch_size=4, last_batch=last_batch, workers=workers)
    for text in epochs:
        expected = [[-1 if c == "-" else int(c) for c in batch] for batch in text.split()]
        assert len(loader) == len(expected)
        assert order(loader) == expected


def test_padding_is_zero_and_marked(source):
    *_, last = rf.Loader(source, [T.Normalize(0.5, 0.1)], batch_size=4, last_batch="pad")
    assert last.valid.tolist() == [True, True, False, False]
    assert last.targets.tolist() == [8, 9, 0, 0]
    assert last.images[:2].any()
    assert not last.images[2:].any()


def test_a_batch_larger_than_the_source_rolls_over_several_epochs(source):
    loader = rf.Loader(source, batch_size=25, last_batch="rollover", shuffle=True)
    epochs = [order(loader) for _ in range(5)]
    assert list(map(len, epochs)) == [0, 0, 1, 0, 1]
    assert np.bincount(epochs[2][0] + epochs[4][0]).tolist() == [5] * 10


def test_discarding_everything_warns(source):
    with pytest.warns(rf.DataWarning, match="leaves no batch"):
        assert list(rf.Loader(source, batch_size=11, last_batch="discard")) == []


def test_shuffles_are_permutations_that_differ_by_seed_and_epoch(source):
    seen = set()
    for seed in range(3):
        loader = rf.Loader(source, batch_size=10, shuffle=True, seed=seed)
        seen |= {tuple(order(loader)[0]) for _ in range(3)}
    assert len(seen) == 9  # so (seed, epoch) is not (seed + 1, epoch - 1)
    assert all(sorted(epoch) == list(range(10)) for epoch in seen)


@pytest.mark.parametrize("count", [2, 5, 17, 300])
def test_every_sample_is_equally_likely_at_every_position(count):
    from recfeed._core import randomness

    rounds = 4000
    table = np.zeros((count, count))
    for epoch in range(rounds):
        table[
            np.arange(count),
            randomness.shuffled(
                randomness.key(0, randomness.Purpose.ORDER, epoch), count, 0, count
            ),
        ] += 1
    chi_square, freedom = (
        ((table - rounds / count) ** 2 / (rounds / count)).sum(),
        count * (count - 1),
    )
    assert chi_square < freedom + 6 * (2 * freedom) ** 0.5 + 6


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 1, "prefetch": 0},
        {"workers": 3, "prefetch": 9},
        {"isolation": "process"},
        {"isolation": "fork"},
    ],
)
def test_batches_do_not_depend_on_who_makes_them(source, options):
    def epochs(**more):
        with rf.Loader(source, STEPS, batch_size=4, shuffle=True, seed=5, **more) as loader:
            return [batch for _ in range(3) for batch in loader]

    assert_same_batches(epochs(**options), epochs(workers=0))


def test_samples_do_not_depend_on_the_batch_size(source):
    def images(size):
        return np.concatenate(
            [b.images for b in rf.Loader(source, STEPS, batch_size=size, shuffle=True)]
        )

    np.testing.assert_array_equal(images(3), images(10))


def test_each_iteration_is_the_next_epoch_unless_nothing_was_delivered(source):
    def make():
        return rf.Loader(source, batch_size=4, shuffle=True)

    reference = make()
    epochs = [order(reference) for _ in range(4)]
    loader = make()
    iter(loader), iter(loader)
    assert next(iter(loader)).indices.tolist() == epochs[0][0]
    assert loader.epoch == 0
    assert order(loader) == epochs[1]
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert order(loader) == epochs[1]
    first = iter(loader)
    head = next(first).indices.tolist()
    assert order(loader) == epochs[3]
    assert [head, *order(first)] == epochs[2]
    assert loader.epoch == 4


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2}, {"isolation": "fork"}])
def test_a_kept_view_is_never_overwritten(source, options):
    loader = rf.Loader(source, [T.RandomResizedCrop(96)], batch_size=5, shuffle=True, **options)
    kept, addresses = [], set()
    for epoch in range(60):
        for images, _ in loader:
            addresses.add(images.ctypes.data)
            if epoch % 15 == 0:
                kept.append((images[3, 1, 10:], images[3, 1, 10:].copy()))
    assert len(addresses) < 60  # so memory was reused
    loader.close()
    for view, copy in kept:
        np.testing.assert_array_equal(view, copy)


def test_a_batch_unpacks_and_moves(source, torch):
    loader = rf.Loader(source, batch_size=3, output="torch", dtype=torch.float16, device="cpu")
    batch = next(iter(loader))
    images, targets = batch.to("meta")
    assert (images.device.type, images.dtype, targets.dtype) == ("meta", torch.float16, torch.int64)
    assert batch[0] is batch.images
    assert batch.indices.tolist() == loader.last_indices.tolist() == [0, 1, 2]


@pytest.mark.frameworks
def test_jax_maps_over_a_batch(source):
    jax = pytest.importorskip("jax", reason="needs JAX")
    batch = jax.tree.map(lambda leaf: leaf[1:], next(iter(rf.Loader(source, batch_size=3))))
    assert isinstance(batch, rf.Batch)
    assert (len(batch.images), batch.targets.tolist(), batch.indices.tolist()) == (
        2,
        [1, 2],
        [1, 2],
    )


def broken(bad, count=10):
    images = [b"junk" if index in bad else image for index, image in enumerate(jpegs(count))]
    return rf.Images(images, range(count)), images


def test_after_an_error_the_iterator_goes_on():
    batches = iter(rf.Loader(broken({1})[0], batch_size=4))
    with pytest.raises(rf.SampleError, match="sample 1.*on_error='skip'"):
        next(batches)
    assert order(batches) == [[4, 5, 6, 7], [8, 9]]


@pytest.mark.parametrize(
    ("last_batch", "expected"),
    [("keep", [[0, 2, 3], [8, 9]]), ("pad", [[0, 2, 3, -1], [8, 9, -1, -1]])],
)
def test_skipping_shortens_or_pads_the_batch(last_batch, expected):
    source, images = broken({1, 4, 5, 6, 7})
    loader = rf.Loader(
        source, batch_size=4, on_error="skip", last_batch=last_batch, dtype="uint8", layout="NHWC"
    )
    with pytest.warns(rf.DataWarning, match="skipped") as told:
        batches = list(loader)
    assert len(told) == 1
    assert [batch.indices.tolist() for batch in batches] == expected
    assert [error.index for error in loader.errors] == [1, 4, 5, 6, 7]
    for batch in batches:
        for image, target, index in zip(batch.images, batch.targets, batch.indices, strict=True):
            assert target == max(index, 0)
            np.testing.assert_array_equal(image, decode(images[index]) if index >= 0 else 0)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_substitutes_are_real_samples_and_repeatable():
    source, images = broken({1, 2, 7})

    def epoch(workers):
        return list(
            rf.Loader(
                source,
                batch_size=5,
                on_error="replace",
                workers=workers,
                dtype="uint8",
                layout="NHWC",
            )
        )

    batches = epoch(0)
    assert_same_batches(epoch(3), batches)
    for batch in batches:
        assert batch.targets.tolist() == batch.indices.tolist()
        np.testing.assert_array_equal(batch.images, [decode(images[i]) for i in batch.indices])
        assert len(batch.images) == 5


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_with_a_sampler_substitutes_stay_among_its_samples():
    loader = rf.Loader(broken({1})[0], batch_size=3, sampler=[0, 1, 2], on_error="replace")
    assert {index for _ in range(20) for index in order(loader)[0]} == {0, 2}


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_max_errors_counts_different_samples(on_error):
    loader = rf.Loader(broken({1, 7})[0], batch_size=4, on_error=on_error, max_errors=2)
    assert [len(list(loader)) for _ in range(3)] == [3, 3, 3]
    with pytest.raises(rf.SampleError, match="more than max_errors=3"):
        list(rf.Loader(broken(range(10))[0], batch_size=2, on_error=on_error, max_errors=3))


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_an_endless_sampler_of_only_bad_samples_is_an_error():
    loader = rf.Loader(broken({1, 2})[0], batch_size=50, sampler=cycle([1, 2]), on_error="skip")
    with pytest.raises(rf.SampleError, match="The last 1150 samples were all bad"):
        next(iter(loader))


def test_tables_are_learnt_once_and_explained(source):
    loader = rf.Loader(source, STEPS, batch_size=5, workers=0)
    list(loader), list(loader)
    stats = loader.stats()
    assert (
        stats["samples"],
        stats["decoded_natively"],
        stats["without_table"],
        stats["tables"],
    ) == (20, 20, 10, 10)
    assert "native: RandomResizedCrop(size=(16, 16)" in loader.explain()
    assert "ten.rec, 10 samples" in loader.explain()


def test_at_the_cap_learning_stops_with_one_warning(source):
    loader = rf.Loader(source, STEPS, batch_size=5, workers=0, seek_memory_mb=0.0005)
    with pytest.warns(rf.DataWarning, match="recfeed index") as told:
        batches = list(loader) + list(loader)
    assert len(told) == 1
    assert 0 < loader.stats()["tables"] < 10
    free = rf.Loader(source, STEPS, batch_size=5)
    assert_same_batches(batches, list(free) + list(free))


def test_importing_brings_no_framework_and_no_step_that_is_not_asked_for(tmp_path):
    text = """
        import sys
        import recfeed as rf
        heavy = {"torch", "jax", "PIL", "rich", "cloudpickle", "recfeed.transforms._colour"}
        print(sorted(heavy.intersection(sys.modules)))
        print([name for name in dir(rf.transforms) if not hasattr(rf.transforms, name)])
        print(rf.transforms.ColorJitter.__name__, hasattr(rf.transforms, "Step"))
    """
    assert run_script(tmp_path, text).splitlines() == ["[]", "[]", "ColorJitter False"]


def test_threads_end_with_the_loader_and_start_again_on_demand(source):
    before = own_threads()
    loader = rf.Loader(source, batch_size=4, workers=3)
    batches = iter(loader)
    next(batches)
    # A thread names itself when it first runs.
    assert eventually(lambda: own_threads() == before + 3 * (sys.platform == "linux"))
    loader.close(), loader.close()
    assert own_threads() == before
    assert order(batches) == [[4, 5, 6, 7], [8, 9]]
    del loader
    assert own_threads() == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_running_loader_works_in_a_forked_child(source):
    loader = rf.Loader(source, batch_size=4, workers=2)
    batches = iter(loader)
    next(batches)
    if (child := os.fork()) == 0:
        os._exit(0 if order(islice(batches, 2)) == [[4, 5, 6, 7], [8, 9]] else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shuffle": True, "sampler": range(10)}, "shuffle.*sampler"),
        ({"sampler": [[0, 1], [2]]}, "batch_size=2.*sampler"),
        ({"sampler": [0, 1], "batch_size": None}, "batch_size=None.*sampler"),
        ({"sampler": [[0]], "batch_size": None, "last_batch": "pad"}, "last_batch.*batch_size"),
        ({"isolation": "process", "workers": 0}, "isolation.*workers"),
        ({"isolation": "thread", "timeout_s": 5}, "timeout_s.*isolation"),
        ({"collate": list, "last_batch": "pad"}, "last_batch.*collate"),
        ({"collate": "padded"}, "Did you mean 'pad'"),
        ({"steps": [T.Normalize(0, 1), np.flipud]}, "after Normalize"),
        ({"steps": [T.RandomHorizontalFlip]}, "is a class"),
    ],
)
def test_conflicts_are_refused_on_construction(source, options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.Loader(source, **{"batch_size": 2, **options})


def test_replace_keeps_the_epoch_and_the_tables_and_serves_nothing_stale(source):
    first = rf.Loader(source, STEPS, batch_size=5, shuffle=True, seed=3, prefetch=4)
    list(first)
    second = first.replace(steps=[T.RandomResizedCrop(24)], batch_size=4)
    direct = rf.Loader(source, [T.RandomResizedCrop(24)], batch_size=4, shuffle=True, seed=3)
    direct.set_epoch(1)
    assert_same_batches(list(second), list(direct))
    assert second.stats()["without_table"] == 0
    next(iter(second))
    assert len(list(third := second.replace(batch_size=2))) == 5
    assert third.epoch == 4
    with pytest.raises(rf.ConfigError, match="Did you mean 'batch_size'"):
        first.replace(batchsize=2)
