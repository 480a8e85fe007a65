"""A zip gives what its unpacked folder gives. A bad one is refused, and says why."""

import contextlib
import io
import json
import os
import pickle
import random
import struct
import zipfile
import zlib
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED

import numpy as np
import pytest
from support import box_sets, encode
from support.cli import command
from support.files import flip, overwrite
from support.source_kinds import IMAGES
from support.web_server import WebServer

import recfeed as rf
from recfeed import transforms as T
from recfeed._io.zip import directory

METHODS = pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])
PETS = {f"{name}/{n}.jpg": IMAGES[3 * k + n] for k, name in enumerate("ab") for n in range(3)}
CLUTTER = {"__MACOSX/a/._0.jpg": b"\0\5\26\7", ".DS_Store": b"x", "a/": b""}


def write_zip(path, files, method=ZIP_STORED, top=""):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(top + name, content)
    return path


def zipped(folder, method):
    files = {p.relative_to(folder.parent).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return write_zip(
        folder.with_suffix(".zip"), {n: p.read_bytes() for n, p in files.items()}, method
    )


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder := path.with_name("unpacked"))
    return folder


def samples_of(source):
    return [source.read(n) for n in range(len(source))]


def epoch_of(source, **options):
    steps = [T.RandomResizedCrop(16), *options.pop("steps", ())]
    with rf.Loader(source, steps, batch_size=2, shuffle=True, seed=1, **options) as loader:
        return [(images.tobytes(), targets.tolist()) for images, targets in loader], loader.stats()


@METHODS
@pytest.mark.parametrize("top", ["", "pets/", "./", "pets/train/"])
def test_class_folders_give_what_they_give_unpacked(tmp_path, method, top):
    path = write_zip(tmp_path / "pets.zip", PETS | CLUTTER, method, top)
    source = rf.open(path)
    assert source.classes == ["a", "b"]
    assert samples_of(source) == [(IMAGES[n], n // 3) for n in range(6)]
    batches, stats = epoch_of(pickle.loads(pickle.dumps(source)))
    assert batches == epoch_of(rf.open(unpacked(path)))[0]
    assert stats["read_ahead"] >= 6 if method == ZIP_DEFLATED else not stats["read_ahead"]


@METHODS
def test_worker_processes_and_subsets(tmp_path, method):
    path = write_zip(tmp_path / "pets.zip", PETS, method)
    ours, theirs = (rf.open(p).subset([5, 0, 2, 3]) for p in (path, unpacked(path)))
    assert epoch_of(ours, steps=[np.flipud], workers=1)[0] == epoch_of(theirs, steps=[np.flipud])[0]


def test_splits_globs_and_paths_inside(tmp_path):
    files = {f"train/{name}": data for name, data in PETS.items()} | {"val/b/9.jpg": IMAGES[9]}
    path = write_zip(tmp_path / "archive.zip", files, top="pets/")
    with pytest.raises(rf.ConfigError, match="has the splits"):
        rf.open(path)
    for source in rf.open(path, split="val"), rf.open(path / "pets/val"):
        assert (source.classes, samples_of(source)) == (["a", "b"], [(IMAGES[9], 1)])
    for pattern in "pets/train/*/1.jpg", "**/1.jpg":
        assert samples_of(rf.open(path / pattern)) == [(IMAGES[1], 0), (IMAGES[4], 1)]
    with pytest.raises(FileNotFoundError, match="the zip has no such"):
        rf.open(path / "pets/test")


def test_a_zip_for_each_class_or_part(tmp_path):
    for number, name in enumerate(["cat", "dog", "images_1", "images_2"]):
        write_zip(tmp_path / f"{name}.zip", {"0.jpg": IMAGES[number]})
    assert rf.open(tmp_path / "{cat,dog}.zip").classes == ["cat", "dog"]
    assert samples_of(rf.open(tmp_path / "images_*.zip")) == [(IMAGES[2], -1), (IMAGES[3], -1)]


def test_listed_images_of_every_kind_together(tmp_path):
    write_zip(tmp_path / "s.zip", PETS)
    write_zip(tmp_path / "d.ZIP", PETS, ZIP_DEFLATED)
    box_sets.put(tmp_path / "folder.zip/0.jpg", IMAGES[7])
    items = ["s.zip/a/1.jpg", "d.ZIP/a/../b/0.jpg", "folder.zip/0.jpg", IMAGES[8], "s.zip/no.jpg"]
    source = rf.Images(items, range(5), root=tmp_path)
    assert [source.read(n)[0] for n in range(4)] == [IMAGES[n] for n in (1, 3, 7, 8)]
    with pytest.raises(rf.SampleError, match=r"s\.zip/no\.jpg.*No such file"):
        source.read(4)


def boxes_of(source):
    return source.classes, [(data, box_sets.rows(boxes)) for data, boxes in samples_of(source)]


@METHODS
@pytest.mark.parametrize("kind", ["COCO", "VOC", "YOLO"])
def test_annotations_inside(tmp_path, method, kind):
    root = tmp_path / "set"
    if kind == "COCO":  # large enough to be streamed
        content = box_sets.instances((1, 3, [1, 2, 9, 9])) | {"info": "x" * 2**20}
        box_sets.coco(root, content, "annotations/instances_val.json", "val")
    elif kind == "VOC":
        box_sets.voc(root, a=box_sets.xml(("cat", 1, 2, 9, 9)))
    else:
        box_sets.yolo(root, "train/images/a")
        box_sets.put(root / "data.yaml", "train: ../train/images\nnames: [cat, dog]\n")
    source = rf.open(zipped(root, method))
    assert (type(source).__name__, boxes_of(source)) == (kind, boxes_of(rf.open(root)))


def test_coco_as_it_is_downloaded(tmp_path):
    files = {}
    for label, split in (3, "train2017"), (7, "val2017"):
        content = box_sets.instances((1, label, [1, 2, 9, 9]), images=[1])
        files[f"annotations/instances_{split}.json"] = json.dumps(content)
        write_zip(tmp_path / f"{split}.zip", {f"{split}/1.jpg": box_sets.photo() + split.encode()})
    path = write_zip(tmp_path / "annotations_trainval2017.zip", files, ZIP_DEFLATED)
    loose = box_sets.put(tmp_path / "boxes.json", json.dumps(content))
    for source in rf.open(path, split="val"), rf.open(loose, images=tmp_path / "val2017.zip"):
        ((data, boxes),) = boxes_of(source)[1]
        assert data.endswith(b"val2017")
        assert boxes == [[1, 1, 2, 10, 11]]


@METHODS
@pytest.mark.parametrize("top", ["", "train/"])
@pytest.mark.parametrize("place", ["beside", "root", "inside", "metadata"])
def test_a_table_with_its_images_in_a_zip(tmp_path, method, top, place):
    files, table = {f"0{n}.jpg": IMAGES[n] for n in range(3)}, "id,label\n02,b\n00,a\n01,b\n"
    if place == "metadata":
        files["metadata.csv"] = table.replace(",", ".jpg,").replace("id.jpg", "file_name")
    elif place == "inside":
        files["labels.csv"] = table
    path = write_zip(tmp_path / "train.zip", files, method, top)
    if place == "beside":
        write_zip(tmp_path / "test.zip", dict.fromkeys(files, IMAGES[9]))
        source = rf.open(box_sets.put(tmp_path / "train.csv", table))
    elif place == "root":
        source = rf.Table(box_sets.put(tmp_path / "elsewhere/a.csv", table), root=path)
    else:
        source = rf.open(path if place == "metadata" else path / top / "labels.csv")
    assert samples_of(source) == [(IMAGES[2], 1), (IMAGES[0], 0), (IMAGES[1], 1)]
    assert len(epoch_of(source)[0]) == 2


@METHODS
def test_masks(tmp_path, method):
    values = np.arange(box_sets.HEIGHT * box_sets.WIDTH).reshape(box_sets.HEIGHT, -1) % 5
    files = {"0.jpg": box_sets.PHOTO, "0.png": encode(values[..., None].astype(np.uint8), "PNG")}
    source = rf.Images(
        ["0.jpg"], masks=["0.png"], root=write_zip(tmp_path / "a.zip", files, method)
    )
    np.testing.assert_array_equal(source[0][1].array, values)


def test_zip64_data_descriptors_and_a_program_in_front(tmp_path, monkeypatch):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    with zipfile.ZipFile(stream := Pipe(), "w") as archive:
        for name, data in PETS.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)
    monkeypatch.undo()
    assert b"PK\6\6" in stream.getvalue()
    assert b"PK\7\10" in stream.getvalue()
    path = box_sets.put(tmp_path / "a.zip", b"#!/bin/sh\n" + stream.getvalue())
    assert [data for data, _ in samples_of(rf.open(path))] == list(PETS.values())


@pytest.mark.parametrize(
    ("name", "encoding", "is_told"),
    [("Käfer", "utf-8", False), ("Käfer", "cp437", False), ("表示", "shift_jis", True)],
)
def test_names_without_the_utf8_flag(tmp_path, name, encoding, is_told):
    stored = f"{name}/0.jpg".encode(encoding)
    info = zipfile.ZipInfo("X" * len(stored))
    if is_told:
        field = struct.pack("<BI", 1, zlib.crc32(stored)) + f"{name}/0.jpg".encode()
        info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr(info, IMAGES[0])
        archive.writestr("A\\0.jpg", IMAGES[1])  # as PowerShell writes it
    path.write_bytes(path.read_bytes().replace(info.filename.encode(), stored))
    source = rf.open(path)
    assert (source.classes, samples_of(source)) == (["A", name], [(IMAGES[1], 0), (IMAGES[0], 1)])


def listed_with(path, offset, layout, value):
    """Change a field of the last entry in the directory."""
    overwrite(path, path.read_bytes().rindex(b"PK\1\2") + offset, struct.pack(layout, value))


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [
        (8, "<H", 1, r"b/2\.jpg is encrypted"),
        (10, "<H", 9, r"b/2\.jpg is compressed with Deflate64"),
        (24, "<I", 2**32 - 2, "would unpack to 4,29"),
        (42, "<I", 0, "is not where it is listed"),
        (34, "<H", 1, "split zip"),
    ],
)
def test_what_cannot_be_read_is_refused_on_opening(tmp_path, offset, layout, value, message):
    listed_with(path := write_zip(tmp_path / "a.zip", PETS, ZIP_DEFLATED), offset, layout, value)
    with pytest.raises(rf.FormatError, match=message):
        rf.open(path)


def test_other_refusals(tmp_path, monkeypatch):
    whole = write_zip(tmp_path / "a.zip", PETS).read_bytes()
    box_sets.put(tmp_path / "cut.zip", whole[:-30])
    box_sets.put(tmp_path / "download", whole)
    write_zip(tmp_path / "bz.zip", PETS, ZIP_BZIP2)
    write_zip(tmp_path / "empty.zip", {})
    write_zip(tmp_path / "outer.zip", {"train.zip": whole})
    write_zip(tmp_path / "packed.zip", {"a.tar": bytes(1024)})
    for name, message in [
        ("cut.zip", "is not a whole zip"),
        ("download", "a name that ends in .zip"),
        ("bz.zip", "compressed with bzip2"),
        ("empty.zip", "is empty"),
        ("outer.zip", "zip inside a zip"),
        ("outer.zip/train.zip", "zip inside a zip"),
        ("packed.zip", "is inside a zip"),
    ]:
        with pytest.raises(rf.FormatError, match=message):
            rf.open(tmp_path / name)
    monkeypatch.setattr(directory, "MAX_DIRECTORY_BYTES", 100)
    with pytest.raises(rf.FormatError, match="the limit is 100"):
        rf.open(tmp_path / "a.zip")


@METHODS
@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_random_damage_to_the_directory_never_gives_other_bytes(tmp_path, method):
    whole, rng = write_zip(tmp_path / "a.zip", PETS, method).read_bytes(), random.Random(0)
    for turn in range(60):
        path = box_sets.put(tmp_path / f"{turn}.zip", whole)
        flip(path, rng.randrange(whole.index(b"PK\1\2"), len(whole)), 1 << rng.randrange(8))
        with contextlib.suppress(rf.FormatError, rf.SampleError):
            assert {data for data, _ in samples_of(rf.open(path))} <= set(PETS.values())


def test_a_member_is_not_inflated_beyond_its_listed_size(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"0.jpg": IMAGES[0] + bytes(2**22)}, ZIP_DEFLATED)
    listed_with(path, 24, "<I", len(IMAGES[0]))
    with pytest.raises(rf.SampleError, match="in the zip are damaged"):
        rf.open(path).read(0)


@pytest.mark.parametrize(
    ("method", "at"), [(ZIP_STORED, 0), (ZIP_DEFLATED, 0), (ZIP_DEFLATED, 400)]
)
def test_a_damaged_member_is_one_bad_sample(tmp_path, method, at):
    flip(path := write_zip(tmp_path / "a.zip", PETS, method), at)
    with pytest.raises(rf.SampleError, match=r"a\.zip/a/0\.jpg.*in the zip are damaged"):
        epoch_of(rf.open(path))
    assert rf.open(path).read(1) == (IMAGES[1], 0)


@pytest.mark.parametrize(("method", "status"), [(ZIP_STORED, 0), (ZIP_DEFLATED, 1)])
def test_check_finds_damage_that_still_decodes(tmp_path, capsys, method, status):
    path = write_zip(tmp_path / "a.zip", PETS, method)
    listed_with(path, 16, "<I", 1)
    report = json.dumps(command(capsys, "check", path, status=status))
    assert "b/2.jpg" in report
    assert "Copy the zip again" in report


@METHODS
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_changed_zip_is_noticed(tmp_path, method, is_removed):
    source = rf.open(path := write_zip(tmp_path / "a.zip", PETS, method))
    write_zip(path, {"a/0.jpg": IMAGES[8], "c/0.jpg": IMAGES[9]} | {"x.txt": os.urandom(9999)})
    assert rf.open(path).classes == ["a", "c"]
    if is_removed:
        path.unlink()
    with pytest.raises(rf.FormatError, match=r"a\.zip: .*Open the source again"):
        epoch_of(source, on_error="skip")


@METHODS
def test_the_commands(tmp_path, capsys, method):
    path = write_zip(tmp_path / "pets.zip", PETS, method, "pets/train/")
    assert command(capsys, "info", path)["samples"] == 6
    command(capsys, "check", path)
    command(capsys, "preview", path, "--out", tmp_path / "sheet.png")
    command(capsys, "pack", path, tmp_path / "pets.rec")
    assert samples_of(rf.open(tmp_path / "pets.rec")) == samples_of(rf.open(path))
    command(capsys, "bench", path, "--seconds", "0.1")
    expected = epoch_of(rf.open(path / "pets/train"))[0]
    command(capsys, "index", path / "pets/train")
    assert (tmp_path / "pets.zip.pets.train.dir.seek").exists()
    source = rf.open(path / "pets/train")
    assert "with its .seek file" in repr(source)
    assert epoch_of(source)[0] == expected


@pytest.mark.frameworks
@METHODS
@pytest.mark.parametrize("ending", ["", "?token=a%2Fb", "/my%20pets/*/*.jpg"])
def test_a_zip_at_a_url_is_read_by_ranges(tmp_path, monkeypatch, method, ending):
    pytest.importorskip("aiohttp", reason="needs aiohttp")
    monkeypatch.setenv("no_proxy", "*")
    path = write_zip(tmp_path / "a.zip", PETS | {"big.txt": os.urandom(2**20)}, method, "my pets/")
    with WebServer(tmp_path) as server:
        source = rf.open(f"{server.url}/a.zip{ending}")
        batches, stats = epoch_of(source)
        assert (source.classes, batches) == (["a", "b"], epoch_of(rf.open(path))[0])
        assert 0 < stats["read_mb"] < 0.5
        write_zip(path, PETS)
        with pytest.raises(rf.FormatError, match="has changed"):
            source.read(0)
