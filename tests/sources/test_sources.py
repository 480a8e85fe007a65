"""What all sources promise, and what each does with its own options."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import AWKWARD, GOLDEN, decode, encode, load_all, picture, write_rec
from support.sources import failed

import recfeed as rf

IMAGES = [encode(picture(10 + i, 20 - i, i), "PNG" if i == 2 else "JPEG") for i in range(6)]
TARGETS = [0, 0, 1, 1, 2, 2]
CLASSES = ["ant", "bee", "cat"]
NAMES = [f"{CLASSES[target]}/{i}.jpg" for i, target in enumerate(TARGETS)]
KINDS = ["rec", "list", "folder", "paths", "bytes", "joined", "subset", "own"]


class Own(rf.Source):
    def __len__(self):
        return len(IMAGES)

    def read(self, index):
        return IMAGES[index], TARGETS[index]


def lay_out(root, names, images=IMAGES * 9):
    for name, image in zip(names, images, strict=False):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(image)
    return root


@pytest.fixture(params=KINDS)
def make(request, tmp_path, monkeypatch):
    """Makes the same six samples in each kind of source, from relative paths."""
    monkeypatch.chdir(tmp_path)
    root = lay_out(Path("set"), NAMES)
    lines = [f"{i}\t{TARGETS[i]}\t{name}\n" for i, name in enumerate(NAMES)]
    (root / "all.lst").write_text("".join(lines))
    (root / "late.lst").write_text("".join(lines[4:]))
    write_rec("all.rec", IMAGES, TARGETS)
    write_rec("early.rec", IMAGES[:4], TARGETS)
    write_rec("back.rec", IMAGES[::-1], TARGETS[::-1])
    return {
        "rec": lambda **options: rf.RecordIO("all.rec", **options),
        "list": lambda **options: rf.ImageList("set/all.lst", **options),
        "folder": lambda **options: rf.ImageFolder("set", **options),
        "paths": lambda **options: rf.Images(NAMES, TARGETS, root="set", **options),
        "bytes": lambda **options: rf.Images(IMAGES, TARGETS, **options),
        "joined": lambda **options: rf.open(["early.rec", "set/late.lst"], **options),
        "subset": lambda **options: rf.open("back.rec", **options).subset(range(5, -1, -1)),
        "own": Own,
    }[request.param]


def assert_has_the_samples(source, mode="RGB"):
    assert len(source) == 6
    assert [source.read(i) for i in range(6)] == list(zip(IMAGES, TARGETS, strict=True))
    for i, ((image, target), loaded) in enumerate(zip(source, load_all(source), strict=True)):
        assert (image.dtype, type(target), target) == (np.uint8, int, TARGETS[i])
        np.testing.assert_array_equal(image, decode(IMAGES[i], mode))
        np.testing.assert_array_equal(loaded, image)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_samples_come_in_order_and_in_the_mode(make, mode):
    assert_has_the_samples(make(mode=mode), mode)


def test_indexing(make):
    source = make()
    assert isinstance(source, rf.Source)
    assert source[-1][1] == source[np.int32(5)][1] == source.read(-1)[1] == 2
    for index in (6, -7):
        for look_up in (source.__getitem__, source.read, source.targets.__getitem__):
            with pytest.raises(IndexError):
                look_up(index)
    with pytest.raises(TypeError):
        source[1.0]


def test_names_targets_and_sizes(make):
    source = make()
    assert source.targets == TARGETS
    assert np.array(source.targets).tolist() == TARGETS
    assert source.sizes[::-2] == [(15, 15), (13, 17), (11, 19)]
    assert source.sizes[2] == (12, 18)
    assert len({*map(str.strip, source.names)}) == 6


def test_classes_and_max_pixels(make):
    source = make(classes=(*CLASSES, "dog"), max_pixels=220)
    assert source.classes == source.subset([0]).classes == [*CLASSES, "dog"]
    assert failed(source) == [3, 4, 5]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_works_from_another_working_directory(make, monkeypatch, clone):
    source = make(mode="L")
    monkeypatch.chdir("/")
    assert_has_the_samples(clone(source), "L")


def test_subsets(make):
    source = make()
    mask = np.array(TARGETS) == 1
    cases = [([5, 0, 5, -2], [5, 0, 5, 4]), (mask, [2, 3]), (slice(4, None), [4, 5]), ([], [])]
    for indices, expected in cases:
        part = source.subset(indices)
        assert [part.read(i)[0] for i in range(len(part))] == [IMAGES[i] for i in expected]
        assert part.names == [source.names[i] for i in expected]
        assert part.sizes == [source.sizes[i] for i in expected]
    assert source.subset([4, 2, 0]).subset([1]).targets == [1]
    for wrong in ([6], [-7], [0.5], mask[1:], [[0]], 3):
        with pytest.raises(rf.ConfigError, match="indices"):
            source.subset(wrong)


def test_a_split_is_a_repeatable_partition():
    source = rf.Images([b""] * 1000, range(1000))
    first, rest = (list(part.targets) for part in source.split(0.1))
    assert (len(first), sorted(first + rest)) == (100, list(range(1000)))
    assert 400 < np.mean(first) < 600
    assert source.split(0.1, seed=0)[0].targets == first != source.split(0.1, seed=1)[0].targets
    assert [len(part) for part in source.split(1)] == [1000, 0]
    with pytest.raises(rf.ConfigError, match="fraction"):
        source.split(80)


def test_columns_decode_no_image(tmp_path):
    cut = [image[:-30] for image in IMAGES]
    source = rf.open(write_rec(tmp_path / "cut.rec", cut, TARGETS))
    assert (source.targets, source.sizes) == (TARGETS, Own().sizes)
    assert failed(source) == list(range(6))


@pytest.mark.parametrize(
    ("stored", "labels", "expected"),
    [
        ([3, -1], "auto", np.array([3, -1])),
        ([3, 0.5], "auto", np.float32([3, 0.5])),
        ([3, 1], "float", np.float32([3, 1])),
        ([3, 1], "vector", np.float32([[3], [1]])),
        ([[3], [1]], "class", np.array([3, 1])),
        ([[1, 0.5], [2, 4]], "auto", np.float32([[1, 0.5], [2, 4]])),
        (np.eye(2, 2000), "auto", np.eye(2, 2000, dtype=np.float32)),
    ],
)
@pytest.mark.parametrize("suffix", [".rec", ".lst"])
def test_kinds_of_label(tmp_path, suffix, stored, labels, expected):
    path = labelled(tmp_path / f"train{suffix}", stored)
    source = rf.open(path, labels=labels)
    np.testing.assert_array_equal(list(source.targets), expected)
    with rf.Loader(source, batch_size=2, workers=0) as loader:
        np.testing.assert_array_equal(next(iter(loader)).targets, expected, strict=True)


def labelled(path, targets):
    if path.suffix == ".rec":
        return write_rec(path, IMAGES[:1] * len(targets), targets)
    lay_out(path.parent, ["a.jpg"])
    rows = [[0, *np.ravel(target), "a.jpg"] for target in targets]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("usual", "odd", "remedy"),
    [(1, 0.5, "float"), (1, [1, 2], "vector"), ([1, 2], [1, 2, 3], "vector")],
)
@pytest.mark.parametrize("suffix", [".rec", ".lst"])
def test_a_label_that_does_not_fit_the_guess_names_the_option(tmp_path, suffix, usual, odd, remedy):
    path = labelled(tmp_path / f"train{suffix}", [usual, odd, *[usual] * 600])
    with pytest.raises(rf.SampleError, match=f"sample 1 .*labels='{remedy}'") as raised:
        rf.open(path)[1]
    assert raised.value.stage == "label"
    np.testing.assert_array_equal(rf.open(path, labels=remedy)[1][1], odd)


def test_a_class_beyond_the_names_is_an_error(tmp_path):
    assert failed(rf.open(labelled(tmp_path / "a.rec", [0, 3, 2, -1]), classes=CLASSES)) == [1, 3]


def test_records_follow_the_lines_of_the_index_that_is_named(tmp_path):
    path = write_rec(tmp_path / "train.rec", IMAGES)
    lines = path.with_suffix(".idx").read_text().splitlines()
    (tmp_path / "back.txt").write_text("\n".join(lines[::-1]))
    assert rf.open(path, index=tmp_path / "back.txt").targets == [5, 4, 3, 2, 1, 0]
    with pytest.raises(FileNotFoundError, match=r"gone\.idx"):
        rf.open(path, index=tmp_path / "gone.idx")


def test_two_files_joined_end_to_end_are_one(tmp_path):
    data = write_rec(tmp_path / "part.rec", IMAGES[:3]).read_bytes()
    (tmp_path / "both.rec").write_bytes(2 * data)
    source = rf.open(tmp_path / "both.rec")
    assert (source.names, source.targets) == (list("012345"), [0, 1, 2, 0, 1, 2])


def test_hidden_files_are_passed_over():
    source = rf.open(AWKWARD / "14_hidden_files")
    assert (source.classes, source.targets) == (["ant", "bee"], [0, 0, 1])
    assert source.names == ["ant/1.png", "ant/2.PNG", "bee/1.png"]
    with np.load(AWKWARD / "expected.npz") as expected:
        np.testing.assert_array_equal(load_all(source), expected["c14"])


@pytest.mark.frameworks
def test_a_folder_is_in_torchvisions_order(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets", reason="needs torchvision")
    names = [
        "b/9.jpg",
        "b/10.jpg",
        "b/a/1.png",
        "b/a-b/1.jpg",
        "b/a/z/1.jpg",
        "B/1.JPG",
        "10/é.jpg",
    ]
    lay_out(tmp_path, [*names, "9/z.jpg", "9/Z.jpg", "9/notes.txt"])
    (tmp_path / "link").symlink_to("b")
    ours, theirs = rf.open(tmp_path), datasets.ImageFolder(tmp_path)
    assert ours.classes == theirs.classes
    assert [
        (str(tmp_path / n), t) for n, t in zip(ours.names, ours.targets, strict=True)
    ] == theirs.samples


def test_a_flat_folder_has_no_labels(tmp_path):
    source = rf.open(f"{lay_out(tmp_path / 'cats', ['b.jpg', 'a.png', 'notes/a.txt'])}/")
    assert (source.classes, source.names, source.targets) == (None, ["a.png", "b.jpg"], [-1, -1])


def test_classes_keep_the_numbers_of_a_folder_that_lacks_one(tmp_path):
    lay_out(tmp_path, ["ant/1.jpg", "cat/1.jpg"])
    assert rf.open(tmp_path, classes=CLASSES).targets == [0, 2]
    assert rf.open(tmp_path, classes=CLASSES[::-1]).targets == [2, 0]
    with pytest.raises(rf.ConfigError, match="'cat'"):
        rf.open(tmp_path, classes=CLASSES[:2])


@pytest.mark.parametrize(
    ("name", "told"),
    [("loose.jpg", "1 images outside"), ("ant/a.txt", "no images"), ("bee/a.HEIC", "a.HEIC")],
)
def test_what_a_folder_leaves_out_is_reported(tmp_path, name, told):
    with pytest.warns(rf.DataWarning, match=told):
        assert rf.open(lay_out(tmp_path, ["bee/1.jpg", name])).names == ["bee/1.jpg"]


def test_loops_dead_links_and_pipes_in_a_folder_hang_nothing(tmp_path):
    lay_out(tmp_path, ["ant/1.jpg"])
    (tmp_path / "ant/up").symlink_to("..")
    (tmp_path / "ant/2.jpg").symlink_to("2.jpg")
    (tmp_path / "ant/3.jpg").symlink_to("gone")
    os.mkfifo(tmp_path / "ant/4.jpg")
    source = rf.open(tmp_path)
    assert (len(source), failed(source)) == (4, [1, 2, 3])


def test_images_may_mix_paths_and_bytes(tmp_path):
    lay_out(tmp_path, ["a.jpg"])
    flat = np.frombuffer(IMAGES[0], np.uint8)
    source = rf.Images(["a.jpg", IMAGES[0], tmp_path / "a.jpg", flat], root=tmp_path)
    assert {source.read(i) for i in range(4)} == {(IMAGES[0], -1)}
    assert (source.names[:2], source.classes) == (["a.jpg", "1"], None)


def test_names_as_targets_become_classes():
    source = rf.Images(IMAGES[:3], np.array(["cat", "ant", "cat"]))
    assert (source.classes, source.targets) == (["ant", "cat"], [1, 0, 1])
    assert rf.Images(IMAGES[:2], ["cat", "ant"], classes=CLASSES).targets == [2, 0]


@pytest.mark.frameworks
def test_the_columns_of_a_dataframe_are_taken_in_order_whatever_their_index(tmp_path):
    pandas = pytest.importorskip("pandas", reason="needs pandas")
    columns = {"path": NAMES[:3], "kind": ["b", "a", "b"], "x": [0.5, 1, 2], "y": [3, 4, 5]}
    frame, root = pandas.DataFrame(columns, index=[2, 7, 0]), lay_out(tmp_path, NAMES)
    source = rf.Images(frame.path, frame.kind.astype("category"), root=root)
    assert [source.read(i) for i in range(3)] == list(zip(IMAGES, [1, 0, 1], strict=False))
    assert rf.Images(frame.path, frame.x).targets == [0.5, 1, 2]
    assert rf.Images(frame.path, frame[["x", "y"]]).targets[2].tolist() == [2, 5]


@pytest.mark.parametrize(
    ("items", "targets", "match"),
    [
        ("a.jpg", None, "not a folder"),
        ({"a.jpg", "b.jpg"}, None, "is a set"),
        (["a.jpg", float("nan")], None, r"items\[1\] is nan"),
        (["a.jpg", ""], None, r"items\[1\] is ''"),
        ([picture(4, 4)], None, r"items\[0\] is a ndarray"),
        (["a.jpg", "b.jpg"], ["cat", float("nan")], r"targets\[1\] is nan"),
        (["a.jpg", "b.jpg"], [1, None], r"targets\[1\] is None"),
        (["a.jpg", "b.jpg"], [[1, 2], [1]], r"targets\[1\] is \[1\]"),
        (["a.jpg", "b.jpg"], [[1, [2]], [1, 2]], r"targets\[0\]"),
        (["a.jpg"], [2**63], r"targets\[0\]"),
    ],
)
def test_items_and_targets_that_make_no_sense_are_refused(items, targets, match):
    with pytest.raises(rf.ConfigError, match=match):
        rf.Images(items, targets)


def test_a_subclass_needs_only_len_and_read_and_is_decoded_natively():
    class Bare(Own):
        def __init__(self):
            self.names = NAMES

    source = Bare()
    assert_has_the_samples(source)
    assert source.subset([1]).names == [NAMES[1]]
    with rf.Loader(source, batch_size=1, workers=0) as loader:
        list(loader)
        assert (loader.stats()["decoded_natively"], loader.stats()["decoded_by_pillow"]) == (6, 0)


@pytest.mark.parametrize("result", [IMAGES[0], ("a.jpg", 0), (picture(4, 4), 0), None, (7, 0)])
def test_a_read_that_returns_something_else_is_named(result):
    class Wrong(Own):
        def read(self, index):
            return result

    with pytest.raises(rf.SampleError, match=r"Wrong\.read must return \(encoded bytes, target\)"):
        Wrong()[0]


def test_a_read_that_raises_is_named_with_its_cause():
    class Failing(Own):
        def read(self, index):
            raise KeyError("gone")

    with pytest.raises(rf.SampleError, match="sample 3") as raised:
        Failing()[3]
    assert isinstance(raised.value.__cause__, KeyError)


def test_a_built_in_source_with_its_own_read_is_obeyed():
    class Shifted(rf.ImageFolder):
        def read(self, index):
            encoded, target = super().read(index)
            return encoded, target + 10

    source = Shifted(GOLDEN / "images")
    assert set(source.targets) == {10, 11, 12}
    with rf.Loader(source, batch_size=1, workers=0) as loader:
        assert [int(targets[0]) for _, targets in loader] == source.targets
