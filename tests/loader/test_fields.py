"""Named fields, and batches that are dicts of them."""

import copy
import gc
import json
import pickle
import random
import weakref

import numpy as np
import pytest
from support import decode, encode, jpegs, picture, tar_shards, write_rec
from support.box_sets import patch_in, photo, put

import recfeed as rf
from recfeed import transforms as T
from recfeed._loader.partial_batch import PartialBatch

IMAGES = jpegs(6)
CAPTIONS = ["a cat", "zwei Hünde", "", "三只鸟\n", "a\0b", "the last"]
FACTS = [{"score": n / 4, "id": 2**40 + n, "tags": [f"t{n}", "x"]} for n in range(6)]
PIXELS = {"dtype": "uint8", "layout": "NHWC"}
# The engine's threads, the calling thread, and worker processes.
WORKERS = [{"workers": 2}, {"workers": 0}, {"workers": 1, "isolation": "fork"}]

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore::recfeed.DataWarning")


def write_tar(path, **changed):
    """A member such as `n2_txt` is replaced by the bytes given, or left out for None."""
    members = []
    for n, image in enumerate(IMAGES):
        own = {"jpg": image, "cls": b"%d" % (n % 3), "txt": CAPTIONS[n].encode()}
        own |= {"json": json.dumps(FACTS[n]).encode(), "bin": bytes([n, 0])}
        members += [(f"{n:03}.{end}", changed.get(f"n{n}_{end}", own[end])) for end in own]
    return rf.open(tar_shards.write_tar(path, [each for each in members if each[1] is not None]))


@pytest.fixture(scope="module")
def tar(tmp_path_factory):
    return write_tar(tmp_path_factory.mktemp("fields") / "a.tar")


def first(source, fields, steps=(), **options):
    """The first batch, which by default is the whole source, and the loader's counts."""
    options = {"batch_size": len(source), "workers": 0, **options}
    with rf.Loader(source, steps, fields=fields, **options) as loader:
        return next(iter(loader)), loader.stats()


def test_every_source_names_its_fields(tar, tmp_path):
    kinds = {"image": "image", "cls": "class", "txt": "text", "json": "other", "bin": "other"}
    assert tar.fields == tar.subset([1, 2]).fields == kinds
    boxes, masks = [rf.Boxes([[1, 1, 5, 5]], [0])] * 6, [np.zeros((40, 56), np.uint8)] * 6
    for kind, source in [
        ("class", rf.open(write_rec(tmp_path / "a.rec", IMAGES))),
        ("array", rf.Images(IMAGES, np.ones((6, 3)))),
        ("objects", rf.Images(IMAGES, boxes)),
        ("mask", rf.Images(IMAGES, masks=masks)),
    ]:
        assert source.fields == {"image": "image", "target": kind}


@pytest.mark.parametrize("workers", WORKERS)
def test_a_list_gives_a_dict_of_those_fields(tar, workers):
    names = ["txt", "image", "cls", "json.score", "json.id", "json.tags.0", "bin", "name", "index"]
    batch, stats = first(tar, names, **PIXELS, **workers)
    assert list(batch) == names
    np.testing.assert_array_equal(batch["image"], list(map(decode, IMAGES)))
    assert batch["txt"] == CAPTIONS
    assert (batch["cls"].dtype, batch["cls"].tolist()) == (np.int64, [0, 1, 2, 0, 1, 2])
    assert batch["json.score"].tolist() == [n / 4 for n in range(6)]
    assert batch["json.id"].tolist() == [2**40 + n for n in range(6)]
    assert batch["json.tags.0"] == [f"t{n}" for n in range(6)]
    assert batch["bin"] == [bytes([n, 0]) for n in range(6)]
    assert (batch["name"], batch["index"].tolist()) == (list(tar.names), list(range(6)))
    assert stats["planned_in_python"] == 0


@pytest.mark.parametrize("workers", WORKERS)
def test_a_dict_renames_the_fields_of_the_usual_pair(tar, workers):
    steps, options = [T.RandomResizedCrop(9), T.MixUp(num_classes=3)], {"shuffle": True, **workers}
    batch, _ = first(tar, {"pixel_values": "image", "labels": "cls"}, steps, **options)
    (images, targets), _ = first(tar, None, steps, **options)
    assert list(batch) == ["pixel_values", "labels"]
    np.testing.assert_array_equal(batch["pixel_values"], images)
    np.testing.assert_array_equal(batch["labels"], targets)


def test_only_the_fields_asked_for_are_read(tmp_path):
    source = write_tar(tmp_path / "a.tar", n1_jpg=b"no image", n2_json=b"{", n3_cls=None)
    batch, stats = first(source, ["txt"])
    assert (batch, stats["decoded_natively"]) == ({"txt": CAPTIONS}, 0)


@pytest.mark.parametrize(
    ("changed", "field", "words"),
    [
        ({"n2_txt": None}, "txt", "txt"),
        ({"n2_txt": b"caf\xe9"}, "txt", "UTF-8"),
        ({"n2_json": b"{"}, "json", "JSON"),
        ({"n2_json": b'{"other": 1}'}, "json.score", "no field 'json.score'.* only 'other'"),
        ({"n2_jpg": IMAGES[2][:-300]}, "txt", "ends before"),
    ],
)
def test_a_bad_field_costs_only_its_own_sample(tmp_path, changed, field, words):
    source, fields = write_tar(tmp_path / "a.tar", **changed), ["image", "index", "cls", field]
    with pytest.raises(rf.SampleError, match=words) as caught:
        first(source, fields)
    assert caught.value.index == 2
    batch, stats = first(source, fields, on_error="skip", workers=2, **PIXELS)
    assert (batch["index"].tolist(), batch["cls"].tolist()) == ([0, 1, 3, 4, 5], [0, 1, 0, 1, 2])
    np.testing.assert_array_equal(batch["image"][2], decode(IMAGES[3]))
    assert stats["planned_in_python"] == 1
    batch, _ = first(source, ["image", "index", "name", field], on_error="replace")
    substitute = batch["index"][2]
    assert (substitute != 2, batch["name"][2]) == (True, source.names[substitute])


@pytest.mark.parametrize("workers", WORKERS)
def test_a_function_gets_each_batchs_column_once(tar, workers):
    seen = []

    def tokenize(texts):
        seen.append(texts)
        return {"lengths": np.array(list(map(len, texts))), "draw": random.random()}

    def epoch():
        fields = {"image": "image", "tokens": ("txt", tokenize)}
        with rf.Loader(tar, batch_size=4, fields=fields, **workers) as loader:
            tokens = [batch["tokens"] for batch in loader]
            assert loader.stats()["planned_in_python"] == 0
        return [(each["lengths"].tolist(), each["draw"]) for each in tokens]

    state, tokens = random.getstate(), epoch()
    assert seen == [CAPTIONS[:4], CAPTIONS[4:]]
    assert [lengths for lengths, _ in tokens] == [[5, 10, 0, 4], [3, 8]]
    assert tokens[0][1] != tokens[1][1]
    assert (epoch(), random.getstate()) == (tokens, state)


def test_a_function_that_raises_is_named(tar):
    with pytest.raises(rf.RecfeedError, match="field 'n'.*TypeError") as caught:
        first(tar, {"n": ("txt", int)})
    assert isinstance(caught.value.__cause__, TypeError)


def test_padding_is_empty_in_every_field(tar):
    fields = ["image", "txt", "cls", "json.score", "index", "name", "valid", "matrix"]
    batch, _ = first(tar, fields, batch_size=8, last_batch="pad")
    assert batch["valid"].tolist() == [True] * 6 + [False] * 2
    assert batch["index"][6:].tolist() == [-1, -1]
    assert batch["txt"][6:] == batch["name"][6:] == ["", ""]
    for name in ("image", "cls", "json.score", "matrix"):
        assert (len(batch[name]), batch[name][6:].any()) == (8, False)


def test_a_collate_function_gets_a_dict_for_each_sample(tar):
    samples, _ = first(tar, {"x": "image", "y": "txt", "n": "index"}, collate=list, **PIXELS)
    assert [(sample["y"], sample["n"]) for sample in samples] == [
        *zip(CAPTIONS, range(6), strict=True)
    ]
    np.testing.assert_array_equal(samples[4]["x"], decode(IMAGES[4]))


GEOMETRY = [
    [T.Resize((60, 50)), T.RandomCrop(48), T.RandomHorizontalFlip()],
    [T.Pad(7), T.RandomVerticalFlip(), T.Resize(90)],
    [T.Pad(20), T.RandomAffine(30, shear=9)],
    [T.RandomPerspective(0.2, p=1), T.Letterbox((70, 90))],
]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])  # the engine plans one, and Python the other
@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("steps", GEOMETRY)
def test_the_matrix_takes_a_point_to_where_its_pixel_went(steps, orientation, kind):
    source = rf.Images([photo(orientation, kind)] * 4, exif=True)
    upright, _ = source[0]
    left, top, right, bottom = patch_in(upright)
    batch, _ = first(source, ["image", "matrix", "original_size"], steps, **PIXELS)
    assert (batch["matrix"].dtype, batch["original_size"].dtype) == (np.float32, np.int64)
    assert batch["original_size"].tolist() == [list(upright.shape[:2])] * 4
    for image, matrix in zip(batch["image"], batch["matrix"], strict=True):
        x, y, w = matrix @ [[left, right, right, left], [top, top, bottom, bottom], [1] * 4]
        x, y = np.clip(x / w, 0, image.shape[1]), np.clip(y / w, 0, image.shape[0])
        white = (image.min(axis=2, keepdims=True) > 200) * 255
        np.testing.assert_allclose(patch_in(white), [x.min(), y.min(), x.max(), y.max()], atol=2)


def test_crop_top_left_is_in_the_resized_image_before_a_flip():
    source, resize = rf.Images([encode(picture(50, 80))] * 8), T.Resize(40)
    (resized, _), _ = first(source, None, [resize], **PIXELS)
    steps = [resize, T.RandomCrop(24), T.RandomHorizontalFlip(p=1)]
    batch, _ = first(source, ["image", "crop_top_left"], steps, **PIXELS)
    assert len(set(map(tuple, batch["crop_top_left"].tolist()))) > 4
    for image, (y, x) in zip(batch["image"], batch["crop_top_left"], strict=True):
        np.testing.assert_array_equal(image[:, ::-1], resized[0, y : y + 24, x : x + 24])
    without_image, _ = first(source, ["crop_top_left"], steps)
    np.testing.assert_array_equal(without_image["crop_top_left"], batch["crop_top_left"])


def test_each_view_has_its_own_image_boxes_and_matrix():
    source = rf.Images(IMAGES, [rf.Boxes([[4, 8, 20, 24]], [0])] * 6)
    steps = [T.Views([T.Resize((20, 28))], [T.Resize((80, 112))])]
    batch, _ = first(source, ["image", "target", "matrix", "original_size"], steps)
    assert [images.shape[2:] for images in batch["image"]] == [(20, 28), (80, 112)]
    assert [boxes[0].xyxy.tolist() for boxes in batch["target"]] == [
        [[2, 4, 10, 12]],
        [[8, 16, 40, 48]],
    ]
    assert [matrix[0].diagonal().tolist() for matrix in batch["matrix"]] == [
        [0.5, 0.5, 1],
        [2, 2, 1],
    ]
    assert batch["original_size"].tolist() == [[40, 56]] * 6


class Records:
    def __len__(self):
        return 4

    def __getitem__(self, n):
        return {"image": picture(8, 12, n), "name": f"own {n}", "facts": {"id": n}}


@pytest.mark.parametrize(("steps", "shape"), [([], (4, 8, 12, 3)), ([T.Resize(4)], (4, 3, 4, 6))])
def test_a_data_set_of_dicts_has_fields_too_and_its_own_win(steps, shape):
    batch, stats = first(Records(), ["image", "name", "facts.id", "index"], steps)
    assert batch["image"].shape == shape
    assert batch["name"] == [f"own {n}" for n in range(4)]
    assert batch["facts.id"].tolist() == batch["index"].tolist() == [0, 1, 2, 3]
    assert stats["planned_in_python"] == 4


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ("image", {}, "must be a list"),
        ([], {}, "is empty"),
        ([3], {}, "neither a field's name"),
        (["txt", "txt"], {}, "twice"),
        (["imgae"], {}, "no such field. Did you mean 'image'"),
        (["txt.length"], {}, "nothing inside it"),
        ([("txt", len)], {"collate": list}, "conflicts with a collate function"),
        (["matrix"], {"steps": [lambda image: image]}, "your own code"),
        (["image"], {"steps": [T.MixUp(num_classes=3)]}, "make the field 'target'"),
        (["cls"], {"steps": [T.MixUp(num_classes=3)]}, "need the field 'image'"),
    ],
)
def test_bad_fields_are_refused_on_construction(tar, fields, options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.Loader(tar, batch_size=2, fields=fields, **options)


def test_fields_are_the_frameworks_arrays(tar, torch):
    fields = {"x": "image", "y": "cls", "t": "txt", "n": ("txt", lambda t: np.arange(len(t)))}
    batch, _ = first(tar, fields, output="torch")
    assert [type(value) for value in batch.values()] == [
        torch.Tensor,
        torch.Tensor,
        list,
        torch.Tensor,
    ]


def test_a_batch_knows_the_names_of_its_samples(tmp_path):
    for n, image in enumerate(IMAGES):
        put(tmp_path / f"cats/{n}.jpg", image)
    batch, _ = first(rf.open(tmp_path), None, batch_size=7, shuffle=True, last_batch="pad")
    names = [f"cats/{n}.jpg" for n in batch.indices[:6]] + [""]
    assert batch.names == copy.deepcopy(batch).names == names
    assert pickle.loads(pickle.dumps(batch)).names == names


@pytest.mark.frameworks
def test_names_are_no_part_of_jaxs_tree(tar):
    jax = pytest.importorskip("jax", reason="needs JAX")
    batch, _ = first(tar, None, output="jax")
    assert batch.names == list(tar.names)
    assert len(jax.tree_util.tree_leaves(batch)) == 3
    assert jax.jit(lambda batch: batch.targets.sum())(batch) == 6


class Own(rf.Source):
    def __init__(self):
        self.fields, self.names = ["path", "label"], ["cat", "dog"]

    def __len__(self):
        return len(IMAGES)

    def read(self, index):
        return IMAGES[index], index


def test_a_subclass_may_use_fields_and_names_for_its_own_purposes():
    batch, _ = first(Own().subset(range(6)), ["target"])
    assert batch["target"].tolist() == list(range(6))
    batch, _ = first(source := Own(), None)
    assert pickle.loads(pickle.dumps(batch)).names == list("012345")
    gone = weakref.ref(source)
    del source
    gc.collect()
    assert (gone(), batch.names) == (None, None)


def test_a_step_changes_the_target_with_or_without_the_image(tar):
    steps = [T.Map(lambda image, target: (image, target + 10))]
    for fields in (["cls"], ["image", "cls"]):
        assert first(tar, fields, steps)[0]["cls"].tolist() == [10, 11, 12] * 2


def test_text_that_a_step_makes_numbers_of_is_padded_as_numbers(tmp_path):
    write_tar(tmp_path / "a.tar")
    source = rf.open(tmp_path / "a.tar", target="txt")
    steps = [T.Map(lambda image, text: (image, np.full(2, len(text))))]
    batch, _ = first(source, ["image", "txt"], steps, batch_size=7, last_batch="pad")
    assert batch["txt"][:, 0].tolist() == [*map(len, CAPTIONS), 0]


def test_two_keys_of_one_field_share_no_memory(tar):
    fields = {"a": ("cls", lambda column: np.add(column, 100, out=column)), "b": "target"}
    batch, _ = first(tar, fields | {"x": "image", "y": "image"})
    assert (batch["a"].tolist(), batch["b"].tolist()) == ([100, 101, 102] * 2, [0, 1, 2] * 2)
    assert not np.shares_memory(batch["x"], batch["y"])


def test_the_target_of_a_dict_is_mixed_like_that_of_a_pair():
    pairs = [(picture(8, 8, n), n) for n in range(4)]
    records = [{"image": image, "target": target, "more": "x"} for image, target in pairs]
    steps = [T.MixUp(num_classes=4)]
    batch, _ = first(records, ["image", "target", "more"], steps)
    np.testing.assert_array_equal(batch["target"], first(pairs, None, steps)[0].targets)


def test_a_name_that_only_some_samples_have_is_an_error():
    with pytest.raises(rf.RecfeedError, match="Sample 1 has no field 'name', as others do"):
        first([{"name": "a"}, {}], ["name"])


def test_a_bad_member_does_not_keep_its_batch_alive(tmp_path):
    source = write_tar(tmp_path / "a.tar", n2_json=b"{")
    gc.collect()
    gc.disable()
    try:
        first(source, ["image", "json"], on_error="skip")
        assert not any(type(each) is PartialBatch for each in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.frameworks
def test_a_subset_of_a_tar_at_a_url_has_the_same_fields(tar):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    fsspec.filesystem("memory").put_file(tar._path, "/fields/a.tar")
    source = rf.open(["memory://fields/a.tar"] * 2).subset([7, 3])
    batch, _ = first(source, ["image", "txt", "json.id"], **PIXELS)
    assert (batch["txt"], batch["json.id"].tolist()) == (CAPTIONS[1:4:2], [2**40 + 1, 2**40 + 3])
    np.testing.assert_array_equal(batch["image"], [decode(IMAGES[1]), decode(IMAGES[3])])
