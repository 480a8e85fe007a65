"""Caption files beside images, and the members of tars as open_clip's users have them."""

import pickle
import zipfile

import numpy as np
import pytest
from support import decode, encode, jpegs, picture
from support.captions import column, write_files
from support.tar_shards import write_tar

import recfeed as rf

JPEG = jpegs(1)[0]
CAPTION = "un café,\ntrès chaud"


@pytest.mark.parametrize("opener", [rf.open, rf.Images, rf.ImageFolder])
def test_captions_are_read_however_they_were_saved(tmp_path, opener):
    saved = {
        "0.txt": CAPTION.encode(),
        "1.txt": f"{CAPTION}\n".encode("utf-8-sig"),
        "2.txt": f"{CAPTION}\n\n".replace("\n", "\r\n").encode(),
        "3.txt": CAPTION.replace("\n", "\r").encode("utf-16"),
        "4.TXT": f" {CAPTION} ".encode(),
        "5.jpg.txt": CAPTION.encode(),
        "6.caption": CAPTION.encode(),
        "A.B.txt": CAPTION.encode(),
        "e\u0301.txt": CAPTION.encode(),
    }
    images = {f"{name}.jpg": JPEG for name in [*range(7), "a.b", "\xe9"]}
    source = opener(write_files(tmp_path, images | saved))
    assert source.fields == {"image": "image", "target": "class", "txt": "text"}
    with rf.Loader(
        pickle.loads(pickle.dumps(source)), batch_size=9, fields=["image", "txt"]
    ) as own:
        assert next(iter(own))["txt"] == [CAPTION] * 9
        assert own.stats()["planned_in_python"] == 0


def test_each_image_gets_the_caption_that_is_most_its_own(tmp_path):
    names = ["a.txt", "a.png.txt", "a.caption", "b.txt", "B.txt", "c.txt"]
    images = dict.fromkeys(["B.jpg", "C.jpg", "a.jpg", "a.png", "b.jpg", "c.jpg"], JPEG)
    source = rf.open(write_files(tmp_path, images | {name: name for name in names}))
    with pytest.warns(rf.DataWarning, match=r"C\.jpg.*no caption file"):
        assert column(source, "txt", on_error="skip") == [
            *("B.txt", "a.txt", "a.png.txt", "b.txt", "c.txt")
        ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no caption file"),
        ({"1.txt": "café au lait".encode("cp1252")}, "not valid UTF-8.*Save it as UTF-8"),
        ({"1.txt": b"a" * (2**20 + 1)}, "the limit is"),
    ],
)
def test_a_bad_caption_matters_only_where_captions_are_asked_for(tmp_path, files, message):
    source = rf.open(write_files(tmp_path, {"0.jpg": JPEG, "0.txt": "", "1.jpg": JPEG} | files))
    assert len(next(iter(rf.Loader(source, batch_size=2))).images) == 2
    assert column(source.subset([0]), "txt") == [""]
    with pytest.raises(rf.SampleError, match=rf"1\.jpg.*{message}"):
        column(source, "txt")


def test_labels_of_boxes_and_lone_texts_are_no_captions(tmp_path):
    files = {"cat/0.jpg": JPEG, "dog/1.jpg": JPEG, "cat/notes.txt": "taken in May"}
    assert "txt" not in rf.open(write_files(tmp_path, files)).fields
    write_files(tmp_path, {"cat/0.txt": "", "dog/1.txt": "1 0.5 0.5 0.2 0.2\n"})
    assert "txt" not in rf.ImageFolder(tmp_path).fields
    write_files(tmp_path, {"cat/0.caption": "a cat", "dog/1.caption": "a dog"})
    assert column(rf.ImageFolder(tmp_path), "txt") == ["a cat", "a dog"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_captions_in_a_zip(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for name, content in {"0.jpg": JPEG, "0.txt": "zero", "1.jpg": JPEG}.items():
            archive.writestr(name, content)
    with pytest.warns(rf.DataWarning, match="no caption file"):
        assert column(rf.open(tmp_path / "a.zip"), "txt", on_error="skip") == ["zero"]


def test_several_folders_keep_their_captions(tmp_path, monkeypatch):
    files = {
        f"{name}/0.{end}": JPEG if end == "jpg" else name for name in "ab" for end in ("jpg", "txt")
    }
    monkeypatch.chdir(write_files(tmp_path, files))
    source = rf.open(["b", "a"])
    monkeypatch.chdir("/")
    assert column(source, "txt") == ["b", "a"]


@pytest.mark.parametrize("others", [[], ["seg.png"]])
def test_the_ending_of_a_tars_image_may_vary(tmp_path, others):
    kinds = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "jpeg": "JPEG"}
    images = [(end, encode(picture(16, 16, n), kinds[end])) for n, end in enumerate([*kinds] * 2)]
    members = [
        (f"{n}.{name}", content)
        for n, image in enumerate(images)
        for name, content in [image, ("txt", b"%d" % n), *((other, JPEG) for other in others)]
    ]
    source = rf.open(write_tar(tmp_path / "a.tar", members))
    assert set(source.fields) == {"image", "txt", *others}
    for (pixels, _), (_, image) in zip(source, images, strict=True):
        np.testing.assert_array_equal(pixels, decode(image))


@pytest.mark.parametrize("opener", [rf.open, rf.TarShards])
def test_tars_joined_as_for_open_clip(tmp_path, opener):
    for name in ("a0", "a1", "b"):
        write_tar(tmp_path / f"{name}.tar", [("0.jpg", JPEG), ("0.txt", name.encode())])
    assert column(opener(f"{tmp_path}/b.tar::{tmp_path}/a{{0..1}}.tar"), "txt") == ["b", "a0", "a1"]
