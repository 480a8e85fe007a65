"""`recfeed im2rec` writes what MXNet's script writes."""

import io
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import AWKWARD, GOLDEN, decode, encode, picture
from support.cli import command
from support.files import contents
from support.real_mxnet import mxnet_home, with_mxnet
from support.rec_reader import records

import recfeed as rf
from recfeed._cli.main import main

CLS, DET = (json.loads((GOLDEN / f"{name}/expected.json").read_text()) for name in ("cls", "det"))
COPIED = [CLS["passthrough"], CLS["multilabel"], DET["basic"], DET["extra"], DET["pixel"]]


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def packed(tmp_path, capsys):
    """Runs a golden case, and gives its .rec and MXNet's."""

    def packed(case, *flags):
        prefix, root, *given = case["argv"]
        shutil.copy(GOLDEN / f"{prefix}.lst", "set.lst")
        assert not command(capsys, "im2rec", "set", GOLDEN / root, *given, *flags)["warnings"]
        return tmp_path / "set.rec", GOLDEN / f"{prefix}.rec"

    return packed


def test_the_lists_are_mxnets(tmp_path, capsys):
    for prefix, root, *flags in CLS["lists"]:
        assert main(["im2rec", os.path.basename(prefix), str(GOLDEN / root), *flags]) == 0
        assert capsys.readouterr() == ("cat 0\ndog 1\nowl 2\n", "")
    assert len(contents(tmp_path)) == 5
    assert contents(tmp_path).items() <= contents(GOLDEN / "cls").items()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("case", COPIED, ids=lambda case: case["argv"][0])
def test_passing_through_gives_mxnets_bytes(packed, case, threads):
    ours, theirs = packed(case, "--num-thread", threads)
    assert sorted(os.listdir()) == ["set.idx", "set.lst", "set.rec"]
    for suffix in (".rec", ".idx"):
        assert ours.with_suffix(suffix).read_bytes() == theirs.with_suffix(suffix).read_bytes()


def assert_same_records(ours, theirs):
    for got, expected in zip(records(ours), records(theirs), strict=True):
        assert got[:3] == expected[:3]
        if got.image == expected.image:
            continue
        a, b = (Image.open(io.BytesIO(record.image)) for record in (got, expected))
        assert (a.format, a.mode, a.size) == (b.format, b.mode, b.size)
        difference = np.abs(np.asarray(a, int) - np.asarray(b, int))
        # A level's difference before encoding can move a JPEG's coefficient by a whole step.
        assert difference.max() <= 1 if a.format == "PNG" else difference.mean() < 1


@pytest.mark.parametrize("name", ["jpeg", "png", "square", "grey"])
def test_encoding_gives_mxnets_headers_and_pictures(packed, name):
    assert_same_records(*packed(CLS[name]))


def test_bad_lines_and_images_are_skipped_and_listed(tmp_path, capsys):
    shutil.copytree(AWKWARD / "04_truncated/things", "things")
    (tmp_path / "things/junk.jpg").write_bytes(b"junk")
    lines = ["0\t1\t2\ta.jpg", "1\t0", "x\t0\ta.jpg", "-3\t0\ta.jpg", "4\t0\tabsent.jpg"]
    (tmp_path / "set.lst").write_text("\n".join([*lines, "5\t0\tjunk.jpg", "6\t7\tb_cut.jpg"]))
    facts = command(capsys, "im2rec", "set", "things", "--recursive", status=1)
    assert [record[:3] for record in records(tmp_path / "set.rec")] == [(0, 0, 1), (6, 6, 7)]
    assert [bad["message"][:15] for bad in facts["bad_samples"]] == [
        f"set.lst, line {number}" for number in range(2, 7)
    ]
    for words, warning in zip(
        ("--recursive", "--pack-label", "b_cut"), facts["warnings"], strict=True
    ):
        assert words in warning
    before = contents(tmp_path)
    assert "nothing was written" in command(capsys, "im2rec", "set", ".", status=1)["error"]
    assert contents(tmp_path) == before


def test_a_label_that_float32_would_change_is_refused(capsys):
    shutil.copy(AWKWARD / "10_float32/big_label.lst", ".")
    error = command(capsys, "im2rec", "big", AWKWARD / "10_float32", status=1)["error"]
    assert "big_label.lst, line 2" in error
    assert os.listdir() == ["big_label.lst"]


def test_a_list_from_windows_replaces_a_set_and_its_stale_companions(capsys):
    rf.pack(GOLDEN / "images", "train.rec")
    shutil.copy(AWKWARD / "07_windows_lst/train.lst", ".")
    command(capsys, "im2rec", ".", AWKWARD / "07_windows_lst", "--pass")
    assert sorted(os.listdir()) == ["train.idx", "train.lst", "train.rec"]
    images = [image for image, _ in rf.open("train.rec")]
    np.testing.assert_array_equal(images, np.load(AWKWARD / "expected.npz")["c07"])


def test_odd_folders_are_reported(tmp_path, capsys):
    shutil.copytree(GOLDEN / "images/owl", "photos/owl")
    assert "--recursive" in command(capsys, "im2rec", "a", "photos", "--list", status=1)["error"]
    assert "--list" in command(capsys, "im2rec", "a", "photos", status=2)["error"]
    os.symlink("..", "photos/owl/loop")
    shutil.copy("photos/owl/im2.jpg", "photos/owl/a\tb.jpg")
    flags = "--list", "--recursive", "--train-ratio", 0.5, "--test-ratio", 0.5
    facts = command(capsys, "im2rec", "a", "photos", *flags)
    assert [file["samples"] for file in facts["files"]] == [1, 1]
    assert (
        "a\\tb.jpg" in facts["warnings"][0],
        "1 images are in no list" in facts["warnings"][1],
    ) == (True, True)


RUNNER = """
import json, runpy, sys
script = sys.argv[1]
for arguments in json.loads(sys.argv[2]):
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")
"""
LISTING = [
    "--list --recursive --exts .jpg .png .jpeg --chunks 3 --train-ratio 0.5 --test-ratio 0.3",
    "--list --exts .png --no-shuffle",
    "--list --recursive --train-ratio 0.7 --exts .png",
]
PACKING = [
    "",
    "--resize 50 --quality 80",
    "--color 0 --center-crop --encoding .png",
    "--color -1 --encoding .png --resize 21 --center-crop",
    "--color -1 --encoding .png",
    "--pass-through --resize 9",
]


def test_the_real_script_gives_the_same_on_awkward_images(tmp_path, capsys):
    script = next(mxnet_home().rglob("im2rec.py"))
    root = shutil.copytree(AWKWARD / "14_hidden_files/ant", tmp_path / "photos/ant").parent
    for name in ("02_png_inside.JPEG", "05_gray16.png", "06_palette_mask.png"):
        shutil.copy(AWKWARD / name, root)
    shutil.copytree(AWKWARD / "03_exif_boxes", root / "Z z")
    shutil.copytree(AWKWARD / "04_truncated", root / "deep")
    (root / "grey.jpg").write_bytes(encode(picture(30, 45, channels=1)))
    (root / "whole.jpg").write_bytes(encode(decode(encode(picture(45, 30))), progressive=True))

    def runs(folder):
        os.mkdir(folder)
        for number, flags in enumerate(LISTING):
            yield [f"{folder}/list{number}", "photos", *flags.split()]
        for number, flags in enumerate(PACKING):
            yield [f"{folder}/set{number}", "photos", "--list", "--recursive"]
            yield [f"{folder}/set{number}", "photos", *flags.split()]

    with_mxnet(RUNNER, script, json.dumps(list(runs("theirs"))))
    for arguments in runs("ours"):
        command(capsys, "im2rec", *arguments)
    ours, theirs = contents(tmp_path / "ours"), contents(tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    for name in ours:
        if name.endswith(".lst"):
            assert ours[name] == theirs[name], name
        elif name.endswith(".rec"):
            assert_same_records(tmp_path / "ours" / name, tmp_path / "theirs" / name)
