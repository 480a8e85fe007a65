"""A mounted disk that keeps each read waiting."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import assert_same_batches, write_rec
from support.source_kinds import IMAGES, STEPS, all_about, index, write_every_kind

import recfeed as rf
from recfeed._loader import readahead
from recfeed._loader.image_builder import ImageBuilder

SCRIPT = """
import ctypes, hashlib, json, sys
import recfeed as rf
from recfeed import transforms as T

cell = lambda name: ctypes.c_int.in_dll(ctypes.CDLL(None), "slow_disk_" + name)
source, outcomes = rf.open(sys.argv[1]), {}

def epoch(name, loader, delay_us):
    cell("us").value, cell("reads").value, cell("most_at_once").value = delay_us, 0, 0
    pixels = hashlib.sha1(b"".join(images.tobytes() for images, _ in loader)).hexdigest()
    facts = {"pixels": pixels, "at_once": cell("most_at_once").value, "text": loader.explain()}
    outcomes[name] = {**loader.stats(), **facts}

def loader(**options):
    return rf.Loader(source, [T.RandomCrop(8)], batch_size=16, shuffle=True, **options)

epoch("fast", loader(workers=2), 0)
epoch("alone", loader(workers=0), 1000)
with loader(workers=2, isolation="fork") as forked:
    epoch("processes", forked, 2000)
with loader(workers=2) as threaded:
    epoch("threads", threaded, 2000)
    for _ in range(12):
        epoch("recovered", threaded, 0)
print(json.dumps(outcomes))

# The program must end well with reads under way.
cell("us").value = 2000
unfinished = iter(loader(workers=2))
for _ in range(6):
    next(unfinished)
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    folder = tmp_path_factory.mktemp("slow")
    code = Path(__file__).parents[1] / "support" / "slow_disk.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "slow.so", code, "-ldl"], check=True)
    index(rf.open(path := write_rec(folder / "a.rec", IMAGES * 20)))
    environment = {**os.environ, "LD_PRELOAD": str(folder / "slow.so")}
    command = [sys.executable, "-c", SCRIPT, path]
    return json.loads(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_a_slow_disk_is_read_ahead_and_in_parallel(outcomes, workers):
    slow = outcomes[workers]
    assert slow["pixels"] == outcomes["fast"]["pixels"]
    assert slow["read_ahead"] >= 240
    assert slow["at_once"] > 8
    assert slow["without_table"] == 0
    assert "from a slow disk" in slow["text"]


def test_with_no_workers_a_batch_is_still_read_in_parallel(outcomes):
    alone = outcomes["alone"]
    assert (alone["pixels"], alone["read_ahead"]) == (outcomes["fast"]["pixels"], 0)
    assert alone["at_once"] > 1
    assert alone["slow_reads"] == 480


def test_a_fast_disk_is_not_read_ahead(outcomes):
    assert outcomes["fast"]["read_ahead"] == 0
    assert "as needed" in outcomes["fast"]["text"]
    assert "as needed" in outcomes["recovered"]["text"]


@pytest.fixture
def all_disks_are_slow(monkeypatch):
    def turn_on():
        monkeypatch.setattr(readahead.ReadAhead, "is_on", True)

    return turn_on


def test_what_is_read_ahead_gives_what_is_read_in_place(tmp_path, all_disks_are_slow):
    kinds = ["plain.rec", "indexed.rec", "tars", "folder", "boxes.rec", "pairs.bin", "masks"]
    expected = [all_about(write_every_kind(tmp_path), kinds[0])]
    expected += [all_about(tmp_path, kind) for kind in kinds[1:]]
    all_disks_are_slow()
    assert [all_about(tmp_path, kind) for kind in kinds] == expected


def test_a_read_ahead_that_fails_is_the_same_bad_sample(tmp_path, all_disks_are_slow):
    source = rf.open(path := write_rec(tmp_path / "a.rec", IMAGES))
    os.truncate(path, source._location(21).offset + 50)
    with pytest.warns(rf.DataWarning):
        source = rf.open(path)

    def outcome():
        loader = rf.Loader(source, STEPS, batch_size=4, on_error="replace", workers=2)
        with pytest.warns(rf.DataWarning), loader:
            return list(loader), list(map(str, loader.errors)), loader.stats()["read_ahead"]

    expected, errors, _ = outcome()
    all_disks_are_slow()
    got, same_errors, read_ahead = outcome()
    assert_same_batches(got, expected)
    assert (same_errors, len(errors), read_ahead) == (errors, 3, 24)


@pytest.mark.parametrize(("one_in", "is_read_ahead"), [(1, True), (2, False)])
def test_waits_that_come_only_now_and_then_start_nothing(
    tmp_path, monkeypatch, one_in, is_read_ahead
):
    turns, finish = itertools.count(), ImageBuilder.finish

    def counted(builder, partial):
        partial.result.counts["slow_reads"] = len(partial.indices) * (next(turns) % one_in == 0)
        return finish(builder, partial)

    source = rf.open(write_rec(tmp_path / "a.rec", IMAGES * 10))
    monkeypatch.setattr(ImageBuilder, "finish", counted)
    with rf.Loader(source, STEPS, batch_size=4, workers=1) as loader:
        list(loader)
        assert (loader.stats()["read_ahead"] > 0) == is_read_ahead
