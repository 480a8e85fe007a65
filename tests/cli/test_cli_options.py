"""The flags that stand for a source's options, and advice that a command can follow."""

import json

import pytest
from support import jpegs, write_rec

import recfeed as rf
from recfeed._cli.flags import FLAGS, _storage_options, in_flags
from recfeed._cli.main import main
from recfeed._core.validate import option_names


@pytest.fixture
def info(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rec(tmp_path / "a.rec", jpegs(3), [0, 1, 1.5])

    def info(*arguments):
        status = main(["info", "a.rec", "--json", *arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else err

    return info


@pytest.mark.parametrize(
    ("flags", "advice", "remedy"),
    [
        (["--labels", "class"], "pass --labels float", ["--labels", "float"]),
        (["--max-pixels", "100"], "the limit is --max-pixels 100.", ["--max-pixels", "2240"]),
    ],
)
def test_advice_names_a_flag_that_helps(info, flags, advice, remedy):
    status, facts = info(*flags)
    assert status == 1
    assert advice in facts["bad_samples"][0]["message"]
    assert info(*remedy)[0] == 0


def test_classes_come_from_a_list_or_a_file(info, tmp_path):
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfa cat\r\ndog, big\r\n\r\n")
    assert info("--classes", "cat, dog")[1]["classes"] == ["cat", "dog"]
    assert info("--classes", "names.txt")[1]["classes"] == ["a cat", "dog, big"]
    status, message = info("--classes", "absent.txt")
    assert status == 2
    assert "absent.txt cannot be read" in message


@pytest.mark.parametrize("flag", ["--root", "--images", "--split"])
def test_a_flag_that_does_not_apply_is_refused(info, flag):
    status, facts = info(flag, ".")
    assert status == 2
    assert facts["error"].startswith(f"{flag} is for ")


def test_each_option_of_a_source_has_a_flag():
    sources = (rf.RecordIO, rf.ImageList, rf.ImageFolder, rf.TarShards, rf.VOC, rf.COCO, rf.YOLO)
    sources += (rf.Table, rf.Paired)
    assert {name for source in sources for name in option_names(source)[1:]} == set(FLAGS)


def test_storage_options_are_json_where_they_can_be():
    given = ("anon=true", "key=a=b", 'client={"retries": 2}')
    assert _storage_options(given) == {"anon": True, "key": "a=b", "client": {"retries": 2}}


@pytest.mark.parametrize(
    ("python", "command"),
    [
        (
            "Pass exif=True to apply it, or exif=False.",
            "Pass --exif apply to apply it, or --exif ignore.",
        ),
        ("Pass scale_boxes=False or target=False.", "Pass --scale-boxes no or --target none."),
        ("Pass root=, the folder.", "Pass --root, the folder."),
        ("pass normalized=False", "pass --pixel-boxes"),
        ("but `classes` names 2", "but --classes names 2"),
        (
            "as value_range=(low, high), or background=255.",
            "as --value-range low,high, or --background 255.",
        ),
        ("as in split='my set', or pass force=True.", "as in --split 'my set', or pass --force."),
        ("its class is 'a exif=True b', so", None),
        ("run split=3 copy/a.jpg, sample 1", None),
        ("split=train/a.rec and data/index=3, sample 1", None),
    ],
)
def test_options_are_respelt_and_paths_are_not(python, command):
    assert in_flags(python) == (command or python)
