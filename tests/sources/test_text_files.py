"""`.lst` and `.idx` files as people, Windows and spreadsheets save them."""

import os
import re
import shutil

import numpy as np
import pytest
from support import AWKWARD, GOLDEN, jpegs, write_rec
from support.files import offsets_of

import recfeed as rf

IMAGES = GOLDEN / "images"
LIST = "5\t1.000000\tdog/im1.png\n7\t0.000000\tcat/im0.jpg\n"


def each_field(text, change):
    return re.sub(r"[^\t\n]+", lambda match: change(match[0]), text)


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\t\t\n\n")).encode(),
    "trailing tabs": lambda text: text.replace("\n", "\t\t\n").encode(),
    "padded": lambda text: each_field(text, " {} ".format).encode(),
    "quoted": lambda text: each_field(text, '"{}"'.format).encode(),
}


def listed(tmp_path, text, **options):
    path = tmp_path / "train.lst"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return rf.open(path, **{"root": IMAGES, **options})


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_list(tmp_path, form):
    source = listed(tmp_path, FORMS[form](LIST))
    assert (source.names, source.targets) == (["dog/im1.png", "cat/im0.jpg"], [1, 0])


@pytest.mark.parametrize("form", [*FORMS, "spaces"])
def test_forms_of_an_index(tmp_path, form):
    path = write_rec(tmp_path / "train.rec", jpegs(3))
    first, second, third = offsets_of(path)
    text = f"9\t{third}\n4\t{first}\n-6\t{second}\n"
    saved = FORMS[form](text) if form in FORMS else text.replace("\t", "  ").encode()
    path.with_suffix(".idx").write_bytes(saved)
    source = rf.open(path)
    assert (source.names, source.targets) == (["9", "4", "-6"], [2, 0, 1])


def test_a_list_from_windows():
    source = rf.open(AWKWARD / "07_windows_lst/train.lst")
    assert source.names == ["round/one.png", "round/two b.png", "square/three.png"]
    assert source.targets == [0, 0, 1]
    with np.load(AWKWARD / "expected.npz") as expected:
        np.testing.assert_array_equal([image for image, _ in source], expected["c07"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("index\tlabel\tpath", "its index, 'index', is not a whole number"),
        ("1.5\t0\ta.jpg", "its index, '1.5'"),
        ("8,1.0,cat/im0.jpg", "1 of the 3 or more fields"),
        ("8 1.0 cat/im0.jpg", "1 of the 3 or more fields"),
        ("8\tcat/im0.jpg", "2 of the 3 or more fields"),
        ("8\t1,5\tcat/im0.jpg", "its label, '1,5', is not a number"),
        ("8\t1_0\tcat/im0.jpg", "its label, '1_0'"),
        ("8\t\tcat/im0.jpg", "its label, ''"),
        ("8\t\x1b[2J\tcat/im0.jpg", r"its label, '\x1b[2J'"),
    ],
)
def test_a_bad_line_of_a_list_is_named(tmp_path, line, cause):
    with pytest.raises(rf.FormatError, match=rf"train\.lst, line 3: .*{re.escape(cause)}"):
        listed(tmp_path, LIST + line)


@pytest.mark.parametrize(
    "line",
    [
        "key\toffset",
        "1",
        "1:8",
        "1\t1,916",
        "1\t1.916",
        "1\t-8",
        "\t8",
        "1\t2\t8",
        "1\t" + "9" * 19,
    ],
)
def test_a_bad_line_of_an_index_is_named(tmp_path, line):
    path = write_rec(tmp_path / "train.rec", jpegs(2))
    path.with_suffix(".idx").write_text(f"0\t0\n{line}\n")
    with pytest.raises(rf.FormatError, match=r"train\.idx, line 2"):
        rf.open(path)


def test_a_list_keeps_classes_that_float32_would_merge(tmp_path):
    source = listed(tmp_path, "0\t16777216\tcat/im0.jpg\n1\t16777217\tcat/im0.jpg\n")
    assert source.targets == [16777216, 16777217]


def test_names_in_a_list_need_not_be_utf8_and_may_hold_a_backslash(tmp_path):
    names = [b"caf\xe9.jpg", b"a\\b.jpg", "猫 1.jpg".encode(), os.fsencode(tmp_path / "full.jpg")]
    for name in names:
        shutil.copy(IMAGES / "cat/im0.jpg", tmp_path / os.fsdecode(name))
    source = listed(tmp_path, b"".join(b"0\t1\t%s\n" % name for name in names), root=None)
    assert source.names == list(map(os.fsdecode, names))
    assert len({source.read(i) for i in range(4)}) == 1


def test_a_list_whose_images_are_elsewhere_asks_for_root(tmp_path):
    with pytest.raises(rf.FormatError, match=r"dog/im1\.png.*root="):
        listed(tmp_path, LIST, root=None)


def test_one_missing_image_is_named_with_its_key(tmp_path):
    source = listed(tmp_path, LIST + "31\t0\tcat/gone.jpg\n")
    with pytest.raises(rf.SampleError, match="No such file") as raised:
        source[2]
    assert (raised.value.key, raised.value.path) == (31, str(IMAGES / "cat/gone.jpg"))
