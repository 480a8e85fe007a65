"""Our samplers and other people's."""

import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
from support import encode, picture
from support.datasets import Numbers

import recfeed as rf
from recfeed import samplers

LABELS = np.repeat(np.arange(7), [1, 2, 3, 4, 5, 6, 9])
SIZES = [(10 + i % 3, 20) for i in range(30)]
OURS = {
    "weighted": (samplers.Weighted(np.arange(30)), 4),
    "repeated": (samplers.Repeated(30), 4),
    "pk": (samplers.PK(LABELS, 3, 2), None),
    "buckets": (samplers.SizeBuckets(SIZES, 4), None),
}


def order(sampler, batch_size, **options):
    loader = rf.Loader(Numbers(30, 1), batch_size=batch_size, sampler=sampler, workers=0, **options)
    return loader, lambda count=None: [b.targets.tolist() for b in itertools.islice(loader, count)]


@pytest.mark.parametrize("name", OURS)
def test_ours_are_functions_of_seed_and_epoch(name):
    sampler, batch_size = OURS[name]
    loader, epoch = order(sampler, batch_size, seed=4)
    for number in range(2):
        batches = epoch()
        assert len(batches) == len(loader)
        flat = [index for batch in batches for index in batch]
        assert (flat if batch_size else batches) == sampler.draw(4, number)
    assert len({str(sampler.draw(seed, number)) for seed in range(2) for number in range(2)}) == 4


def test_weighted_draws_in_proportion():
    counts = np.bincount(samplers.Weighted([0, 1, 0, 3, 6, 0], 50_000).draw(), minlength=6)
    np.testing.assert_allclose(counts / 50_000, [0, 0.1, 0, 0.3, 0.6, 0], atol=0.01)
    assert not counts[[0, 2, 5]].any()


def test_weighted_without_replacement_is_successive_draws():
    sampler = samplers.Weighted([1, 0, 2, 7], 2, replacement=False)
    counts = Counter(tuple(sampler.draw(0, epoch)) for epoch in range(4000))
    weights = {0: 0.1, 2: 0.2, 3: 0.7}
    assert set(counts) == set(itertools.permutations(weights, 2))
    for (first, second), count in counts.items():
        assert count / 4000 == pytest.approx(
            weights[first] * weights[second] / (1 - weights[first]), abs=0.025
        )


def test_repeated_gives_each_sample_in_a_row():
    indices = np.reshape(samplers.Repeated(range(30), 3).draw(), (10, 3))
    assert (indices == indices[:, :1]).all()
    assert len(set(indices[:, 0])) == 10
    assert sorted(samplers.Repeated(5, 2, num_samples=10).draw()) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


@pytest.mark.parametrize(("p", "k"), [(3, 2), (7, 4), (5, 1), (1, 3)])
def test_pk_has_p_classes_of_k_and_is_even(p, k):
    batches = np.array(samplers.PK(LABELS, p, k, num_batches=50).draw(1, 2))
    classes = LABELS[batches].reshape(50, p, k)
    assert (classes == classes[..., :1]).all()
    assert all(len(set(batch)) == p for batch in classes[..., 0])
    assert np.ptp(np.bincount(classes[..., 0].ravel())) <= 1
    uses = np.bincount(batches.ravel())
    assert all(np.ptp(uses[np.equal(LABELS, label)]) <= 1 for label in range(7))


def test_buckets_hold_one_size_and_every_sample_once():
    batches = samplers.SizeBuckets(SIZES, 4).draw()
    assert all(len({SIZES[index] for index in batch}) == 1 for batch in batches)
    assert sorted(itertools.chain(*batches)) == list(range(30))
    assert sorted(map(len, samplers.SizeBuckets(SIZES, 4, drop_last=True).draw())) == [4] * 6


def test_a_number_of_buckets_joins_like_sizes():
    lengths = np.random.default_rng(0).permutation(100)
    for batch in samplers.SizeBuckets(lengths, 5, buckets=4).draw():
        assert len(set(lengths[batch] // 25)) == 1
    sizes = [(100 + i, 50) if i % 2 else (50, 100 + i) for i in range(20)]
    assert all(
        len({i % 2 for i in batch}) == 1
        for batch in samplers.SizeBuckets(sizes, 5, buckets=2).draw()
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: samplers.Weighted([1, -1]),
        lambda: samplers.Weighted([0, 0]),
        lambda: samplers.Weighted([1, float("nan")]),
        lambda: samplers.Weighted([1, 0], replacement=False),
        lambda: samplers.Weighted([1], replacment=False),
        lambda: samplers.PK(LABELS, 8, 1),
        lambda: samplers.SizeBuckets(SIZES, 11, drop_last=True),
        lambda: samplers.SizeBuckets([], 2),
        lambda: order(samplers.Repeated(29), 2),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(rf.ConfigError):
        make()


class Recording:
    def __init__(self):
        self.calls = []

    def set_epoch(self, epoch):
        self.calls.append(epoch)

    def __iter__(self):
        self.calls.append("read")
        return iter([5, 4, 3, 2, 1])


def test_a_foreign_sampler_is_read_only_from_iter_on():
    sampler = Recording()
    loader = rf.Loader(
        Numbers(30, 1), batch_size=2, sampler=sampler, isolation="thread", prefetch=9
    )
    assert sampler.calls == []
    assert [batch.targets.tolist() for batch in loader] == [[5, 4], [3, 2], [1]]
    assert sampler.calls == [0, "read"]
    list(loader)
    assert sampler.calls == [0, "read", 1, "read"]


@pytest.mark.parametrize(
    ("last_batch", "second"),
    [
        ("discard", [[5, 4], [3, 2]]),
        ("pad", [[5, 4], [3, 2], [1, 0]]),
        ("rollover", [[1, 5], [4, 3], [2, 1]]),
    ],
)
def test_last_batch_applies_to_a_foreign_sampler(last_batch, second):
    loader, epoch = order([5, 4, 3, 2, 1], 2, last_batch=last_batch)
    epoch()
    assert len(loader) == len(second)
    assert epoch() == second


def test_a_foreign_sampler_may_be_endless_or_give_batches():
    assert order(itertools.cycle([7, 8, 9]), 2)[1](3) == [[7, 8], [9, 7], [8, 9]]
    assert order([np.array([3, 1]), [], (2,)], None)[1]() == [[3, 1], [2]]


def test_torchs_samplers_work(torch):
    inner = torch.utils.data.DistributedSampler(range(30), num_replicas=2, rank=1)
    sampler = torch.utils.data.BatchSampler(inner, 4, drop_last=False)
    _, epoch = order(sampler, None)
    first, second = epoch(), epoch()
    assert (inner.epoch, second) == (1, list(sampler))
    assert first != second


@pytest.mark.parametrize(
    ("bad", "words"), [(30, "index 30.*30 samples"), (-1, "index -1"), (1.5, "whole numbers")]
)
def test_a_bad_index_is_raised_in_its_turn(bad, words):
    batches = iter(rf.Loader(Numbers(30, 1), batch_size=1, sampler=[3, bad], isolation="thread"))
    assert next(batches).targets.tolist() == [3]
    with pytest.raises(rf.ConfigError, match=words):
        next(batches)


def test_a_mixture_gives_each_source_its_share_and_goes_through_it_before_repeating():
    sampler = rf.samplers.Mixture([range(100), 7, 5], [3, 1, 0], num_samples=40)
    epochs = [np.array(sampler.draw(5, epoch)) for epoch in range(10)]
    assert all(((epoch < 100).sum(), epoch.max() < 107) == (30, True) for epoch in epochs)
    assert len({tuple(epoch < 100) for epoch in epochs}) == 10
    drawn = np.concatenate(epochs)
    for turns in drawn[drawn < 100].reshape(-1, 100), drawn[drawn >= 100][:98].reshape(-1, 7):
        assert all(len(set(turn)) == len(turn) for turn in turns)
        assert turns[0].tolist() != turns[1].tolist()
    assert len(rf.samplers.Mixture([4, 3, 3], [1, 1, 1])) == 10


@pytest.mark.parametrize(
    ("sources", "weights", "message"),
    [
        (["a.rec", "b.rec"], [1, 1], "opened sources"),
        ([3, 0], [1, 1], "length"),
        ([3, 4], [1], "2 values"),
        ([3, 4], [0, 0], "zero"),
        ([3, 4], [1, -1], "weights"),
        ([3, 4], [1, 1e-3], "source 1 less than one"),
    ],
)
def test_a_bad_mixture_is_refused(sources, weights, message):
    with pytest.raises(rf.ConfigError, match=message):
        rf.samplers.Mixture(sources, weights)


def test_pk_leaves_out_a_sample_whose_label_cannot_be_read():
    class Labelled(rf.Source):
        def __len__(self):
            return 200

        def read(self, index):
            if index == 77:
                raise ValueError("damaged")
            return b"", index % 4

    with pytest.warns(rf.DataWarning, match="77.*never draws"):
        sampler = rf.samplers.PK(Labelled().targets, 2, 5, num_batches=40)
    batches = np.array(sampler.draw()).reshape(-1, 5)
    assert set(batches.flat) == set(range(200)) - {77}
    assert (batches % 4 == batches[:, :1] % 4).all()


@pytest.mark.parametrize("kind", ["folder", "tar", "csv"])
def test_a_mixture_follows_the_order_in_which_open_joins_its_paths(tmp_path, kind):
    paths = []
    for name, count in ("web", 6), ("curated", 2):
        (folder := tmp_path / name).mkdir()
        for number in range(count):
            (folder / f"{name}{number}.jpg").write_bytes(encode(picture(8, 8)))
        paths.append(folder if kind == "folder" else folder.with_suffix(f".{kind}"))
        if kind == "tar":
            shutil.make_archive(str(folder), "tar", folder)
        elif kind == "csv":
            rows = [f"{name}/{path.name}" for path in folder.iterdir()]
            paths[-1].write_text("\n".join(["image", *rows]))
    sampler = rf.samplers.Mixture(list(map(rf.open, paths)), [1, 3])
    (batch,) = rf.Loader(rf.open(paths), sampler=sampler, batch_size=8, fields=["name"])
    assert sum("curated" in name for name in batch["name"]) == 6
