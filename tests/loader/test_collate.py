"""Samples of unequal size and of nested structure."""

import collections
import dataclasses

import numpy as np
import pytest
from support import decode, encode, picture

import recfeed as rf
from recfeed import transforms as T

SIZES = [(8, 12), (10, 6), (9, 9)]
UNEQUAL = [encode(picture(*size)) for size in SIZES]


def first_batch(source, steps=(), **options):
    with rf.Loader(source, steps, **{"batch_size": len(source), "workers": 0, **options}) as loader:
        return next(iter(loader))


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 1}])
def test_every_kind_of_container_keeps_its_type(options):
    Point = collections.namedtuple("Point", "x y")

    @dataclasses.dataclass(frozen=True)
    class Record:
        name: str
        where: Point

    samples = [
        {
            "pair": (np.full(2, i, np.int16), [i, i / 2]),
            "record": Record(f"n{i}", Point(i > 0, None)),
        }
        for i in range(3)
    ]
    batch = first_batch(samples, **options)
    assert (type(batch["pair"]), type(batch["pair"][1])) == (tuple, list)
    assert (type(batch["record"]), type(batch["record"].where)) == (Record, Point)
    arrays = [batch["pair"][0], *batch["pair"][1], batch["record"].where.x]
    assert [array.dtype.name for array in arrays] == ["int16", "int64", "float64", "bool"]
    assert [array.tolist() for array in arrays] == [
        [[0, 0], [1, 1], [2, 2]],
        [0, 1, 2],
        [0, 0.5, 1],
        [False, True, True],
    ]
    assert (batch["record"].name, batch["record"].where.y) == (["n0", "n1", "n2"], [None] * 3)


def test_only_a_pair_of_an_array_and_its_target_is_a_batch():
    image = np.zeros((2, 2))
    assert isinstance(first_batch([(image, 1)]), rf.Batch)
    assert type(first_batch([(image, 1, 2)])) is tuple
    assert type(first_batch([([image, image], 1)])) is tuple


def test_unequal_shapes_name_the_field_the_samples_the_shapes_and_the_options():
    samples = [{"views": [np.zeros(2), np.zeros((3, 4 + (i == 2)))]} for i in range(3)]
    with pytest.raises(rf.RecfeedError) as raised:
        first_batch(samples, workers=1)
    for words in (
        "sample['views'][1]",
        "sample 0 has shape (3, 4)",
        "sample 2 has shape (3, 5)",
        "collate='pad'",
        "collate='list'",
    ):
        assert words in str(raised.value)
    with pytest.raises(
        rf.RecfeedError, match=r"images: sample 0 .*\(3, 8, 12\).*sample 1 .*\(3, 10, 6\)"
    ):
        first_batch(rf.Images(UNEQUAL), workers=2)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"b": 1}, r"with \['a'\].*with \['b'\]"),
        ({"a": None}, "a int.*None"),
        ({"a": [1]}, "a list of 1"),
    ],
)
def test_unequal_structures_are_named(other, words):
    with pytest.raises(rf.RecfeedError, match=words):
        first_batch([{"a": 1}, other])


def test_a_sample_that_holds_itself_is_refused():
    sample = []
    sample.append(sample)
    with pytest.raises(rf.RecfeedError, match="64 levels"):
        first_batch([sample])


def test_list_gives_a_list_for_each_field():
    samples = [([np.arange(i + 1), np.ones((2, i))], i / 2, "ab"[: i + 1]) for i in range(2)]
    (firsts, seconds), values, names = first_batch(samples, collate="list")
    assert [a.tolist() for a in firsts] == [[0], [0, 1]]
    assert [a.shape for a in seconds] == [(2, 0), (2, 1)]
    assert (values, names) == ([0, 0.5], ["a", "ab"])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "channels_last"])
def test_images_of_unequal_size_are_listed_or_padded(layout):
    source, axes = rf.Images(UNEQUAL, [4, 5, 6]), (0, 1, 2) if layout == "NHWC" else (2, 0, 1)
    expected = [decode(image).transpose(axes) for image in UNEQUAL]
    listed = first_batch(source, collate="list", dtype="uint8", layout=layout)
    padded = first_batch(source, collate="pad", dtype="uint8", layout=layout)
    assert listed.targets == padded.targets.tolist() == [4, 5, 6]
    assert padded.images.sizes.tolist() == [list(image.shape) for image in expected]
    for row, image in enumerate(expected):
        np.testing.assert_array_equal(listed.images[row], image)
        room = [
            (0, whole - part)
            for whole, part in zip(padded.images.data.shape[1:], image.shape, strict=True)
        ]
        np.testing.assert_array_equal(padded.images.data[row], np.pad(image, room))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_tensors_come_back_as_tensors(torch, dtype):
    samples = [{"x": torch.ones(i + 1, 20_000).to(getattr(torch, dtype))} for i in range(3)]
    padded = first_batch(samples, collate="pad", output="torch", isolation="fork", workers=1)["x"]
    expected = torch.nn.utils.rnn.pad_sequence(
        [sample["x"] for sample in samples], batch_first=True
    )
    assert padded.data.dtype == expected.dtype
    assert torch.equal(padded.data, expected)


def test_a_callable_gets_the_samples_and_its_result_is_unchanged():
    def collate(samples):
        return {image.shape: target for image, target in samples}

    batch = first_batch(rf.Images(UNEQUAL, [4, 5, 6]), [T.Pad(1)], collate=collate, workers=1)
    assert batch == {(3, 10, 14): 4, (3, 12, 8): 5, (3, 11, 11): 6}


def test_a_failing_callable_names_its_batch_and_keeps_its_traceback():
    def collate(samples):
        return 1 / 0

    with pytest.raises(rf.RecfeedError, match="samples 0, 1.*ZeroDivisionError") as raised:
        first_batch([1, 2], collate=collate, workers=1)
    assert "return 1 / 0" in str(raised.value.__cause__)


def test_a_result_that_cannot_be_sent_names_its_batch():
    with pytest.raises(rf.RecfeedError, match="samples 0, 1.*generator"):
        first_batch([1, 2], collate=lambda samples: (s for s in samples), workers=1)


def test_a_mapping_of_the_users_own_keeps_its_type_and_is_not_changed():
    class Record(collections.abc.MutableMapping):
        def __init__(self, store):
            self.store = store

        def __getitem__(self, key):
            return self.store[key]

        def __setitem__(self, key, value):
            self.store[key] = value

        def __delitem__(self, key):
            del self.store[key]

        def __iter__(self):
            return iter(self.store)

        def __len__(self):
            return len(self.store)

    samples = [Record({"a": 3}), Record({"a": 4})]
    (batch,) = rf.Loader(samples, batch_size=2, workers=0)
    assert (type(batch), batch["a"].tolist()) == (Record, [3, 4])
    assert [sample.store for sample in samples] == [{"a": 3}, {"a": 4}]


def test_tensors_that_numpy_cannot_hold_stay_a_list(torch):
    samples = [{"graph": (torch.eye(2) * i).to_sparse()} for i in (1, 2)]
    (batch,) = rf.Loader(samples, batch_size=2, workers=0, output="torch")
    assert [graph.values().tolist() for graph in batch["graph"]] == [[1, 1], [2, 2]]
