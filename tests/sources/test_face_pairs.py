"""Verification .bin files, and pickles that are something else."""

import hashlib
import json
import os
import pickle
import random

import numpy as np
import pytest
from support import AWKWARD, GOLDEN, load_all
from support.face_sets import FACES
from support.sources import failed

import recfeed as rf
from recfeed._sources import face_pickle

IMAGES, SAME = FACES[:6], [True, False, True]
TARGETS = [True, True, False, False, True, True]


def saved(tmp_path, content, protocol=4):
    path = tmp_path / "lfw.bin"
    path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, protocol))
    return path


@pytest.mark.parametrize("name", ["bytes", "arrays", "py2"])
def test_one_set_stored_three_ways(name):
    expected = json.loads((GOLDEN / "face/expected.json").read_text())["pairs"]
    source = rf.open(GOLDEN / f"face/pairs_{name}.bin")
    assert type(source) is rf.FacePairs
    digests = [hashlib.sha256(source.read(i)[0]).hexdigest() for i in range(len(source))]
    assert digests == expected["sha256"]
    assert source.targets[::2] == source.targets[1::2] == expected["issame"]


@pytest.mark.parametrize("name", ["py2", "arrays"])
def test_the_awkward_pairs(name):
    source = rf.open(AWKWARD / f"11_pairs_bin/{name}.bin")
    assert source.targets == TARGETS
    with np.load(AWKWARD / "expected.npz") as expected:
        np.testing.assert_array_equal(load_all(source), expected["c11"])
    (batch,) = rf.Loader(source, batch_size=6, workers=0)
    assert (batch.targets.dtype, batch.targets.tolist()) == (bool, TARGETS)


FORMS = {
    "bytes": (IMAGES, SAME),
    "tuples in a list": [tuple(IMAGES), (1, 0, 1)],
    "bytearrays": (list(map(bytearray, IMAGES)), list(np.array(SAME))),
    "flat arrays": ([np.frombuffer(image, np.uint8) for image in IMAGES], np.array(SAME)),
    "columns": ([np.array(list(image), np.uint8)[:, None] for image in IMAGES], np.int32(SAME)),
    "an array of objects": (np.array(IMAGES, object), list(np.float64(SAME))),
}


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("form", FORMS)
def test_every_protocol_and_container(tmp_path, form, protocol):
    source = rf.FacePairs(saved(tmp_path, FORMS[form], protocol))
    assert [source.read(i) for i in range(len(source))] == list(zip(IMAGES, TARGETS, strict=True))


def test_the_default_protocol_of_python_2(tmp_path):
    strings = b"".join(b"S%s\na" % repr(image)[1:].encode() for image in IMAGES[:2])
    source = rf.FacePairs(saved(tmp_path, b"((l" + strings + b"(lI01\nat."))
    assert source.read(1) == (IMAGES[1], True)


@pytest.mark.parametrize("protocol", range(6))
def test_code_in_the_pickle_is_not_run(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(rf.FormatError, match=r"lfw\.bin.*would call \w+\.mkdir"):
        rf.open(saved(tmp_path, ([Maker(), IMAGES[0]], [True]), protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no pickle"),
        (b"version https://git-lfs", "no pickle"),
        (pickle.dumps((IMAGES, SAME))[:-40], "cut short"),
        (b"\x80\x05\x96" + (2**50).to_bytes(8, "little"), "cut short"),
        (b"\x80\x02Nr\xff\xff\xff\x7f.", "two lists"),
        (b"\x80\x02N" + b"\x85" * 100_000 + b".", "two lists"),
        ({"weight": 1}, "more than lists"),
        ((IMAGES, SAME, SAME), "two lists"),
        (([], []), "0 images for 0 pairs"),
        ((IMAGES[:5], SAME), "5 images for 3 pairs"),
        ((IMAGES, [1, 0, 2]), "pair 2 is neither"),
        (([IMAGES[0], "a.jpg"], [True]), "image 1 is neither"),
        (([np.zeros((8, 8, 3), np.uint8)] * 2, [True]), "image 0 is neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_content_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(rf.FormatError, match=rf"lfw\.bin.*{cause}"):
        rf.FacePairs(saved(tmp_path, content))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_INSTRUCTIONS"])
def test_the_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(face_pickle, limit, 10)
    with pytest.raises(rf.FormatError, match=r"limit (is|of) 10"):
        rf.FacePairs(saved(tmp_path, (IMAGES, SAME)))


def test_an_image_that_is_named_many_times_is_held_once(tmp_path):
    source = rf.FacePairs(saved(tmp_path, ([bytes(100_000)] * 2000, [True] * 1000), 2))
    assert (len(source), len(pickle.dumps(source)) < 200_000) == (2000, True)


def test_a_bad_image_is_named(tmp_path):
    source = rf.open(saved(tmp_path, ([*IMAGES[:5], b"junk"], SAME)))
    assert failed(source) == [5]
    with pytest.raises(rf.SampleError, match=r"lfw\.bin, sample 5"):
        source[5]


def test_random_damage_gives_pairs_or_a_format_error(tmp_path):
    rng, refused = random.Random(0), 0
    content = [np.ones((3, 1), np.uint8), bytearray(b"ab"), b"cd", b"e"], [np.True_, 0]
    for _ in range(2000):
        data = bytearray(pickle.dumps(content, rng.randrange(6)))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), rng.choice(data)])
        try:
            assert len(rf.FacePairs(saved(tmp_path, bytes(data)))) == 4
        except rf.FormatError:
            refused += 1
    assert 1000 < refused < 2000
