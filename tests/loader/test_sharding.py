"""An epoch divided among ranks, each of which is a loader here."""

import itertools
import json

import numpy as np
import pytest
from support import assert_same_batches, jpegs
from support.datasets import Numbers

import recfeed as rf
from recfeed import transforms as T
from recfeed._core import ranks as rank_info

STEPS = [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]


def ranks(world, source, **options):
    options = {"workers": 0, **options}
    return [rf.Loader(source, shard=(rank, world), **options) for rank in range(world)]


def steps_of(loaders, most=None):
    """The indices of each rank in each step of an epoch. Every rank must take every step."""
    each = [
        [loader.last_indices.tolist() for _ in itertools.islice(loader, most)] for loader in loaders
    ]
    return list(zip(*each, strict=True))


def flat(steps):
    return [index for step in steps for batch in step for index in batch if index >= 0]


@pytest.mark.parametrize(
    ("batch_size", "last_two"), [(8, [[5, 4, 4], [4, 4, 4]]), (64, [[33, 32, 32], [32, 32, 32]])]
)
def test_193_samples_on_3_ranks_come_once_each(batch_size, last_two):
    loaders = ranks(3, Numbers(193), batch_size=batch_size, shuffle=True)
    steps = steps_of(loaders)
    assert sorted(flat(steps)) == list(range(193))
    assert [len(loader) for loader in loaders] == [len(steps)] * 3
    assert [list(map(len, step)) for step in steps[-2:]] == last_two
    assert flat(steps_of(loaders)) != flat(steps)  # the epoch advances unaided


@pytest.mark.parametrize("last_batch", ["keep", "discard", "rollover", "pad"])
@pytest.mark.filterwarnings("ignore:last_batch='discard'")
def test_ranks_share_out_what_one_loader_with_their_joint_batch_gives(last_batch):
    for count, world, size in itertools.product([1, 2, 5, 12, 13, 25], [2, 3, 4], [1, 2, 3]):
        options = {"shuffle": True, "last_batch": last_batch}
        if last_batch == "keep" and count < world * -(-count // (world * size)):
            with pytest.raises(rf.ConfigError, match="last_batch='pad'"):
                ranks(world, Numbers(count), batch_size=size, **options)
            continue
        loaders = ranks(world, Numbers(count), batch_size=size, **options)
        alone = rf.Loader(Numbers(count), batch_size=size * world, workers=0, **options)
        for _ in range(3):
            promised = [len(loader) for loader in loaders]
            steps = steps_of(loaders)
            assert flat(steps) == flat(steps_of([alone]))
            assert promised == [len(steps)] * world
            sizes = {len(batch) for step in steps for batch in step}
            assert sizes <= (set(range(1, size + 1)) if last_batch == "keep" else {size})


def test_a_sample_gets_the_same_draws_on_any_rank():
    source = rf.Images(jpegs(12), range(12))
    (whole,) = rf.Loader(source, STEPS, batch_size=12, shuffle=True)
    parts = [next(iter(part)) for part in ranks(3, source, steps=STEPS, batch_size=4, shuffle=True)]
    np.testing.assert_array_equal(np.concatenate([part.images for part in parts]), whole.images)


class Shuffling:
    def __init__(self, batches=False):
        self.batches = batches

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = np.random.default_rng(self.epoch).permutation(61)
        return iter(np.array_split(order, 11) if self.batches else order)


ORDERS = {
    **{mode: {"shuffle": True, "last_batch": mode} for mode in ("keep", "rollover", "pad")},
    "repeated": {"sampler": rf.samplers.Repeated(61), "last_batch": "rollover"},
    "buckets": {"sampler": rf.samplers.SizeBuckets(np.arange(61) % 3, 8), "batch_size": None},
    "foreign": {"sampler": Shuffling()},
    "foreign rollover": {"sampler": Shuffling(), "last_batch": "rollover"},
    "foreign batches": {"sampler": Shuffling(batches=True), "batch_size": None},
}


def until_epoch(loaders, epoch, most=None):
    steps = []
    while loaders[0].epoch < epoch and len(steps) != most:
        steps += steps_of(loaders, None if most is None else most - len(steps))
    return steps


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 2), (1, 3)])
def test_a_resume_at_any_step_on_any_number_of_ranks_loses_and_repeats_nothing(
    order, before, after
):
    options = {"batch_size": 6, **ORDERS[order]}
    undisturbed = until_epoch(ranks(before, Numbers(61), **options), 3)
    stream = flat(until_epoch(ranks(1, Numbers(61), **options), 4))
    for stop in range(len(undisturbed) * 2 // 3):
        first, second = (ranks(world, Numbers(61), **options) for world in (before, after))
        steps = until_epoch(first, 3, stop)
        states = {json.dumps(loader.state_dict()) for loader in first}
        assert len(states) == 1  # so any rank may save it
        for loader in second:
            loader.load_state_dict(json.loads(*states))
        steps += until_epoch(second, 3)
        assert flat(steps) == stream[: len(flat(steps))]
        assert 3 * 61 - len(flat(steps)) < (6 * after if "rollover" in str(options) else 1)
        if before == after:
            assert steps == undisturbed


@pytest.mark.parametrize("order", ["keep", "buckets", "foreign", "foreign batches"])
@pytest.mark.parametrize("left", [1, 3, 5])
def test_fewer_samples_than_ranks_are_left_to_resume_with(order, left):
    options = {"batch_size": 6, **ORDERS[order]}
    (alone,), resumed = ranks(1, Numbers(61), **options), ranks(4, Numbers(61), **options)
    for loader in resumed:
        loader.load_state_dict({**alone.state_dict(), "position": 61 - left})
    assert flat(until_epoch(resumed, 3)) == flat(until_epoch([alone], 3))[61 - left :]


def test_single_samples_that_do_not_fill_a_step_after_a_resume_open_the_next_epoch():
    (alone,), resumed = (ranks(world, Numbers(8), batch_size=1, shuffle=True) for world in (1, 4))
    steps = steps_of([alone], 3)
    for loader in resumed:
        loader.load_state_dict(alone.state_dict())
    alone.set_epoch(0)
    assert flat(steps + until_epoch(resumed, 3)) == flat(until_epoch([alone], 3))[:23]


def test_samples_rolled_over_survive_another_batch_size():
    options = {"shuffle": True, "workers": 0}
    loader = rf.Loader(Numbers(29), batch_size=10, last_batch="rollover", **options)
    steps = steps_of([loader])
    loader = loader.replace(batch_size=3)
    steps += until_epoch([loader], 3)
    stream = flat(until_epoch([rf.Loader(Numbers(29), batch_size=1, **options)], 3))
    assert flat(steps) == stream[:86]


def test_batches_of_p_by_k_stay_whole():
    sampler = rf.samplers.PK(np.arange(40) % 5, 2, 2, num_batches=7)
    loaders = ranks(3, Numbers(40), sampler=sampler, batch_size=None)
    assert len(loaders[0]) == 2
    assert [batch for step in steps_of(loaders) for batch in step] == sampler.draw()[:6]
    with pytest.raises(rf.ConfigError, match="7 batches, too few for 8 ranks"):
        ranks(8, Numbers(40), sampler=sampler, batch_size=None)


def test_workers_and_their_number_change_nothing():
    source = rf.Images(jpegs(13), range(13))
    options = {"steps": STEPS, "batch_size": 3, "shuffle": True, "shard": (1, 2)}
    expected = list(rf.Loader(source, workers=0, **options))
    assert_same_batches(list(rf.Loader(source, workers=3, **options)), expected)
    assert "rank 1 of 2" in rf.Loader(source, **options).explain()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shard": (2, 2)}, "rank"),
        ({"shard": (0, 0)}, "world"),
        ({"shard": 2}, r"\(rank, world\)"),
        ({"shard": (0, 2), "on_error": "skip"}, "last_batch='pad' or on_error='replace'"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.Loader(Numbers(8), batch_size=2, **options)


def with_bad(bad, count=12):
    return rf.Images(
        [b"no image" if i in bad else jpeg for i, jpeg in enumerate(jpegs(count))], range(count)
    )


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_rank_that_skips_its_whole_batch_still_takes_the_step(workers):
    options = {"batch_size": 2, "last_batch": "pad", "on_error": "skip", "workers": workers}
    loaders = ranks(2, with_bad({0, 1, 6}, 9), **options)
    assert steps_of(loaders) == [([-1, -1], [2, 3]), ([4, 5], [7, -1]), ([8, -1], [-1, -1])]
    assert [[error.index for error in loader.errors] for loader in loaders] == [[0, 1], [6]]
    blank = next(iter(loaders[0]))
    assert (blank.images.shape, blank.images.any()) == ((2, 3, 40, 56), False)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_a_rank_whose_whole_batch_is_one_bad_sample_gets_others():
    sampler = rf.samplers.Repeated(12, 2, num_samples=24)
    loaders = ranks(2, with_bad({3, 4}), sampler=sampler, batch_size=2, on_error="replace")
    delivered = flat(steps_of(loaders))
    assert (len(delivered), set(delivered)) == (24, set(range(12)) - {3, 4})


def test_a_rank_with_nothing_to_give_raises_instead_of_falling_behind():
    (loader, _) = ranks(2, with_bad(range(12)), batch_size=2, on_error="replace")
    with pytest.warns(rf.DataWarning), pytest.raises(rf.RecfeedError, match="others waiting"):
        list(loader)


class Divided(list):
    """As torch's DistributedSampler."""

    num_replicas = 2


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("says_so", [True, False])
def test_a_rank_whose_sampler_divides_the_samples_leaves_out_no_step(monkeypatch, says_so):
    if not says_so:
        monkeypatch.setattr(rank_info, "joined", lambda: rank_info.Shard(0, 2))

    def loaded(indices=(0, 2, 4), batch_size=1, **options):
        sampler = (Divided if says_so else list)(indices)
        source = with_bad({0, 4})
        loader = rf.Loader(source, sampler=sampler, batch_size=batch_size, workers=0, **options)
        return [batch.indices.tolist() for batch in loader]

    assert loaded(on_error="replace") == [[2], [2], [2]]
    assert loaded([[0], [2], [4]], None, on_error="replace") == [[2], [2], [2]]
    assert loaded(on_error="skip", last_batch="pad") == [[-1], [2], [-1]]
    assert loaded([0, 2, 4, 6, 8], 2, on_error="skip") == [[2], [6], [8]]
    with pytest.raises(rf.RecfeedError, match="others waiting.*on_error='replace'"):
        loaded(on_error="skip")


def test_a_sampler_that_gives_each_rank_another_order_is_not_divided_in_silence(torch):
    data, source = torch.utils.data, Numbers(8)
    divided = data.DistributedSampler(source, 2, 0)
    for sampler, size in ((divided, 2), (data.BatchSampler(divided, 2, False), None)):
        with pytest.raises(rf.ConfigError, match="already divides"):
            ranks(2, source, sampler=sampler, batch_size=size)
    with pytest.warns(rf.DataWarning, match="global generator"):
        steps_of(ranks(2, source, sampler=data.RandomSampler(source), batch_size=2))
    seeded = [data.RandomSampler(source, generator=torch.Generator().manual_seed(0)) for _ in "ab"]
    loaders = [ranks(2, source, sampler=seeded[rank], batch_size=2)[rank] for rank in range(2)]
    assert sorted(flat(steps_of(loaders))) == list(range(8))


def test_rolled_samples_are_known_after_replace_and_after_an_epoch_is_restarted():
    options = {"shuffle": True, "last_batch": "rollover", "workers": 0}
    stream = flat(until_epoch([rf.Loader(Numbers(29), batch_size=1, **options)], 4))
    loader = rf.Loader(Numbers(29), batch_size=10, **options)
    steps = until_epoch([loader], 2, 3)
    state = loader.state_dict()
    loader = loader.replace(batch_size=3)
    assert loader.state_dict() == state
    loader.load_state_dict(state)
    assert flat(steps + until_epoch([loader], 3)) == stream[:87]
    loader.set_epoch(1)
    assert flat(until_epoch([loader], 3)) == stream[20:86]


def test_a_state_from_beyond_the_end_of_a_shorter_sampler_is_refused():
    longer, shorter = (
        rf.Loader(Numbers(9), batch_size=6, sampler=rf.samplers.Repeated(9, num_samples=count))
        for count in (9, 3)
    )
    with pytest.raises(rf.ConfigError, match="position"):
        shorter.load_state_dict({**longer.state_dict(), "position": 6})
