"""`RecordWriter` stores what it is given or refuses it, and never leaves half a file."""

import gc
import struct
import subprocess
import sys

import numpy as np
import pytest
from support import decode, jpegs, load_all, write_rec
from support.files import contents
from support.sources import write_seek

import recfeed as rf

MAGIC = b"\x0a\x23\xd7\xce"
IMAGE = jpegs(1)[0]


def run(script, *arguments):
    command = [sys.executable, "-B", "-c", "import os, sys, recfeed as rf\n" + script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture
def old(tmp_path):
    """A data set that the writer is about to replace."""
    path = write_rec(tmp_path / "train.rec", jpegs(2))
    write_seek(rf.open(path))
    return path


def test_files_change_only_on_a_clean_close(old):
    before = contents(old.parent)
    with rf.RecordWriter(old, overwrite=True) as writer:
        writer.write(IMAGE, 7)
        assert contents(old.parent).items() >= before.items()
    writer.close()
    assert sorted(contents(old.parent)) == ["train.idx", "train.rec"]
    assert rf.open(old).read(0) == (IMAGE, 7)
    with pytest.raises(rf.RecfeedError, match="closed"):
        writer.write(IMAGE, 0)


@pytest.mark.parametrize("left", ["train.rec", "train.idx"])
def test_no_part_of_a_set_is_replaced_unasked(old, left):
    for path in old.parent.iterdir():
        if path.name != left:
            path.unlink()
    before = contents(old.parent)
    with pytest.raises(rf.ConfigError, match=f"{left} exists.*overwrite=True"):
        rf.RecordWriter(old)
    assert contents(old.parent) == before


def test_a_set_that_appears_meanwhile_is_not_replaced(tmp_path):
    writer = rf.RecordWriter(tmp_path / "train.rec")
    writer.write(IMAGE, 7)
    write_rec(tmp_path / "train.rec", jpegs(2))
    before = {name: data for name, data in contents(tmp_path).items() if name[0] != "."}
    with pytest.raises(rf.ConfigError, match="overwrite=True"):
        writer.close()
    assert contents(tmp_path) == before


def test_an_exception_leaves_the_old_files(old):
    def interrupted():
        yield IMAGE
        raise KeyboardInterrupt

    before = contents(old.parent)
    with pytest.raises(KeyboardInterrupt):
        write_rec(old, interrupted())
    assert contents(old.parent) == before


def test_a_killed_writer_leaves_the_old_files(old):
    before = contents(old.parent)
    script = "w = rf.RecordWriter(sys.argv[1], overwrite=True)\n"
    script += "w.write(bytes(10**6), 0); os.kill(os.getpid(), 9)"
    assert run(script, old).returncode == -9
    assert {k: v for k, v in contents(old.parent).items() if not k.startswith(".")} == before


@pytest.mark.parametrize("size", [100, 1_000_000], ids=["on closing", "on writing"])
def test_a_full_disk_is_an_error_even_if_the_first_is_swallowed(old, size):
    before = contents(old.parent)
    script = f"""
import contextlib, resource
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
with rf.RecordWriter(sys.argv[1], overwrite=True) as writer, contextlib.suppress(OSError):
    writer.write(bytes({size}), 0)
"""
    stderr = run(script, old).stderr
    assert ("File too large" if size == 100 else "train.rec was not written") in stderr
    assert contents(old.parent) == before


def test_a_writer_that_is_never_closed_says_so(tmp_path):
    writer = rf.RecordWriter(tmp_path / "train.rec")
    writer.write(IMAGE, 0)
    holder = [writer]
    del writer
    with pytest.warns(rf.DataWarning, match=r"train\.rec was not written.*never closed"):
        holder.clear(), gc.collect()
    assert not contents(tmp_path)


def test_a_forked_child_that_exits_leaves_the_writer_alone(tmp_path):
    script = """
writer = rf.RecordWriter(sys.argv[1])
writer.write(b"first", 1)
if not os.fork():
    sys.exit()
os.wait()
writer.write(b"second", 2)
writer.close()
"""
    assert "recfeed" not in run(script, tmp_path / "train.rec").stderr
    source = rf.open(tmp_path / "train.rec")
    assert [source.read(i) for i in range(len(source))] == [(b"first", 1), (b"second", 2)]


def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(rf.ConfigError, match="is a folder"):
        rf.RecordWriter(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"nowhere/train\.rec"):
        rf.RecordWriter(tmp_path / "nowhere/train.rec")


@pytest.mark.parametrize(
    "target",
    [
        2**24 + 1,
        float(2**24 + 1),
        [0, 2**24 + 1],
        2**63 - 1,
        2**70,
        1e39,
        "3",
        None,
        [],
        [[1]],
        1j,
        [1, [2]],
    ],
    ids=repr,
)
def test_a_target_that_cannot_be_stored_is_refused_and_the_writer_goes_on(tmp_path, target):
    with rf.RecordWriter(tmp_path / "train.rec") as writer:
        writer.write(IMAGE, 2**24)
        with pytest.raises(rf.ConfigError, match=r"train\.rec, record 1"):
            writer.write(IMAGE, target)
        writer.write(IMAGE, np.int8(-1))
    source = rf.open(tmp_path / "train.rec")
    assert (source.names, source.targets) == (["0", "1"], [2**24, -1])


@pytest.mark.parametrize(
    "encoded", ["a.jpg", np.zeros((4, 4, 3), np.uint8), np.zeros(9), np.array(1, np.uint8), 5, None]
)
def test_only_encoded_bytes_are_taken(tmp_path, encoded):
    with pytest.raises(rf.ConfigError, match="bytes of an image file"):
        write_rec(tmp_path / "train.rec", [encoded])


def test_buffers_are_taken_as_their_bytes(tmp_path):
    flat = np.frombuffer(IMAGE, np.uint8)
    buffers = [bytearray(IMAGE), memoryview(IMAGE), flat, flat[:, None]]
    source = rf.open(write_rec(tmp_path / "train.rec", buffers))
    assert [source.read(i)[0] for i in range(4)] == [IMAGE] * 4


@pytest.mark.parametrize("key", [0, "0", 9, "9", "a", "", " b", "b\tc", "b\nc", 1.5, True, b"b"])
def test_a_key_that_is_taken_or_would_break_the_index_is_refused(tmp_path, key):
    with rf.RecordWriter(tmp_path / "train.rec") as writer:
        for good in (None, 9, "a"):
            writer.write(IMAGE, 0, key=good)
        with pytest.raises(rf.ConfigError, match="key"):
            writer.write(IMAGE, 0, key=key)
    assert rf.open(tmp_path / "train.rec").names == ["0", "9", "a"]


@pytest.mark.parametrize(
    "keys",
    [
        [5, -3],
        [2**63, 2**64 + 1, 1],
        ["007", "7"],
        [1, "000123"],
        ["a b.jpg", "猫", '"q"'],
        [np.int64(4)],
    ],
    ids=repr,
)
def test_keys_come_back_as_they_were_written(tmp_path, keys):
    with rf.RecordWriter(tmp_path / "train.rec") as writer:
        for key in keys:
            writer.write(IMAGE, 0, key=key)
    assert rf.open(tmp_path / "train.rec").names == list(map(str, keys))


@pytest.mark.parametrize("indexed", [True, False])
def test_images_and_labels_that_hold_the_magic_word_come_back_whole(tmp_path, indexed):
    def commented(text):
        return IMAGE[:2] + b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text + IMAGE[2:]

    # Around 4096 bytes a piece ends just where a look at the start of a record does.
    pads = [*range(5), *range(4050, 4066)]
    images = [commented(b"." * pad + MAGIC * count) for pad in pads for count in (1, 3)]
    label = np.frombuffer(MAGIC + MAGIC, np.float32)
    path = write_rec(tmp_path / "train.rec", images, [label] * len(images))
    if not indexed:
        path.with_suffix(".idx").unlink()
    source = rf.open(path)
    assert [source.read(i)[0] for i in range(len(source))] == images
    np.testing.assert_array_equal(list(source.targets), [label] * len(images))
    assert set(source.sizes) == {(40, 56)}
    np.testing.assert_array_equal(load_all(source), [decode(IMAGE)] * len(images))


@pytest.mark.parametrize("write", [rf.RecordWriter, lambda out: rf.pack(rf.Images([IMAGE]), out)])
def test_a_url_is_refused_as_the_output(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rf.ConfigError, match=r"memory://sets/a\.rec is a URL\. Write to a disk"):
        write("memory://sets/a.rec")
    assert contents(tmp_path) == {}
