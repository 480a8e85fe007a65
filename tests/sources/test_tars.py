"""Tars in WebDataset's naming."""

import gzip
import json
import lzma
import os
import pickle
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import DATA, assert_same_batches, decode, encode, jpegs, picture, write_rec
from support.tar_shards import labelled, write_shards, write_tar

import recfeed as rf
from recfeed import transforms as T
from recfeed._sources.tar import parser, toc
from recfeed._tools.seek_index import write_seek_file

IMAGES = jpegs(12)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RECFEED_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def scans(monkeypatch):
    """The tars that are walked through. Even the smallest is cached."""
    seen, scan = [], parser.scan
    monkeypatch.setattr(toc, "CACHED_BYTES", 0)
    monkeypatch.setattr(parser, "scan", lambda file: seen.append(file.path) or scan(file))
    return seen


def everything(source):
    return [source.read(index) for index in range(len(source))]


def numbered(images):
    return [(image, number) for number, image in enumerate(images)]


def index(path):
    return write_seek_file(rf.TarShards(path), 1, lambda _: None)


@pytest.mark.frameworks
def test_shards_that_webdataset_wrote_are_read_as_it_reads_them(tmp_path):
    wds = pytest.importorskip("webdataset", reason="needs webdataset")
    with wds.ShardWriter(str(tmp_path / "w-%03d.tar"), maxcount=5, verbose=0) as writer:
        for n, image in enumerate(IMAGES):
            notes = {"cls": n % 3, "txt": f"café {n}\n", "json": {"n": n, "tags": ["a"]}}
            writer.write({"__key__": f"d.1/{'k' * 30 * n}{n}", "jpg": image, **notes})
    pattern = str(tmp_path / "w-{000..002}.tar")
    theirs = list(wds.WebDataset(pattern, shardshuffle=False).decode("rgb8"))
    assert len(theirs) == len(IMAGES)
    for ending in (None, "cls", "txt", "json"):
        source = rf.open(pattern, target=ending)
        assert type(source) is rf.TarShards
        assert source.names == [sample["__key__"] for sample in theirs]
        assert source.targets == [sample[ending or "cls"] for sample in theirs]
    for (image, _), sample in zip(source, theirs, strict=True):
        np.testing.assert_array_equal(image, sample["jpg"])


@pytest.mark.parametrize("isolation", ["thread", "fork"])
def test_shards_give_the_batches_of_a_rec_of_the_same_images(tmp_path, isolation):
    write_shards(tmp_path, IMAGES, 5)
    options = {"batch_size": 5, "shuffle": True, "workers": 2, "isolation": isolation}
    steps = [T.RandomResizedCrop(16)]
    expected = list(rf.Loader(rf.open(write_rec(tmp_path / "a.rec", IMAGES)), steps, **options))
    source = pickle.loads(pickle.dumps(rf.TarShards(tmp_path)))
    with rf.Loader(source, steps, **options) as loader:
        assert_same_batches(list(loader), expected)
    assert source.sizes == [(40, 56)] * 12
    assert source.subset([7, 2]).targets == [7, 2]


@pytest.mark.parametrize(
    ("paths", "shards"),
    [
        ("s-{000..002}.tar", [0, 1, 2]),
        ("s-00{2..1}.tar", [2, 1]),
        ("s-{002,000}.tar", [2, 0]),
        ("s-{00..00}{1..2}.t*r", [1, 2]),
        ("s-*", [0, 1, 2]),
        (".", [0, 1, 2]),
        (["s-002.tar", "s-00[01].tar", "s-002.tar"], [2, 0, 1, 2]),
    ],
)
@pytest.mark.parametrize("opener", [rf.open, lambda paths: rf.TarShards(paths)])
def test_patterns_name_shards_in_their_order(tmp_path, monkeypatch, opener, paths, shards):
    write_shards(tmp_path, IMAGES, 4)
    index(tmp_path / "s-001.tar")
    monkeypatch.chdir(tmp_path)
    source = opener(paths)
    monkeypatch.chdir("/")
    assert source.targets == [4 * shard + n for shard in shards for n in range(4)]


@pytest.mark.parametrize(
    ("pattern", "error", "text"),
    [
        ("s-{000..003}.tar", FileNotFoundError, "s-003.tar"),
        ("t-*.tar", FileNotFoundError, "No file matches"),
        ("s-{0..99999999999}.tar", rf.ConfigError, "the limit is 1,000,000"),
        ("{0..999}{0..999}{0..999}.tar", rf.ConfigError, "the limit is 1,000,000"),
        ("s-{{0..1},2}.tar", rf.ConfigError, "braces inside braces"),
    ],
)
def test_bad_patterns_are_refused(tmp_path, pattern, error, text):
    write_shards(tmp_path, IMAGES, 4)
    with pytest.raises(error, match=text):
        rf.TarShards(tmp_path / pattern)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_foreign_names_are_read_in_each_format(tmp_path, form):
    keys = ["a", "d" * 140 + "/" + "n" * 90, "é/猫 1", os.fsdecode(b"raw\xff")]
    keys += ["x" * 3000] * (form != tarfile.USTAR_FORMAT)
    members = [(f"{key}.JPG", image) for key, image in zip(keys, IMAGES, strict=False)]
    source = rf.open(write_tar(tmp_path / "no-suffix", members, form), target=False)
    assert source.names == keys
    assert everything(source) == [(image, -1) for image in IMAGES[: len(keys)]]


@pytest.mark.skipif(not shutil.which("tar"), reason="needs the tar command")
@pytest.mark.parametrize("form", ["gnu", "posix", "ustar", "v7"])
def test_the_tar_command_may_scatter_a_samples_members(tmp_path, form):
    members = [*labelled(IMAGES[:3]), ("._0000.jpg", b"x"), ("README.md", b"x"), ("LICENSE", b"x")]
    for name, data in members:
        (tmp_path / name).write_bytes(data)
    names = sorted((name for name, _ in members), key=lambda name: name[::-1])
    subprocess.run(["tar", "cf", "a.tar", f"--format={form}", *names], cwd=tmp_path, check=True)
    assert everything(rf.open(tmp_path / "a.tar")) == numbered(IMAGES[:3])


def test_joined_tars_and_repeated_keys_lose_no_sample(tmp_path):
    first = write_tar(tmp_path / "1.tar", labelled(IMAGES[:2])).read_bytes()
    second = write_tar(tmp_path / "2.tar", labelled(IMAGES[2:4])).read_bytes()
    (tmp_path / "both.tar").write_bytes(first + second)
    assert everything(rf.open(tmp_path / "both.tar")) == numbered(IMAGES[:2]) + numbered(
        IMAGES[2:4]
    )


def test_a_member_past_8_gb_is_stepped_over(tmp_path):
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        huge = tarfile.TarInfo("film.mp4")
        huge.size = 9 << 30
        with (tmp_path / "a.tar").open("wb") as file:
            file.write(huge.tobuf(form))
            file.seek(huge.size, os.SEEK_CUR)  # a hole, which takes no room
            file.write(write_tar(tmp_path / "b.tar", labelled(IMAGES[:2])).read_bytes())
        assert everything(rf.open(tmp_path / "a.tar")) == numbered(IMAGES[:2])


def test_images_may_be_of_several_kinds_and_a_mask_is_never_one(tmp_path):
    png = encode(picture(9, 7), "PNG")
    mixed = rf.open(write_tar(tmp_path / "a.tar", [("0.jpg", IMAGES[0]), ("1.png", png)]))
    np.testing.assert_array_equal(mixed[1][0], decode(png))
    members = [("0.seg.png", png), ("0.jpg", IMAGES[0]), ("1.jpg", IMAGES[1]), ("2.seg.png", png)]
    source = rf.open(write_tar(tmp_path / "b.tar", members))
    assert source.read(0) == (IMAGES[0], -1)
    with pytest.raises(rf.SampleError, match="key 2.*no .jpg member"):
        source[2]


def test_captions_and_json_are_collated(tmp_path):
    members = []
    for n in range(3):
        notes = [(f"{n}.txt", b"text %d" % n * n), (f"{n}.json", json.dumps({"n": n}).encode())]
        members += [(f"{n}.jpg", IMAGES[n]), *notes]
    path = write_tar(tmp_path / "a.tar", members)
    (batch,) = rf.Loader(rf.open(path), batch_size=3)
    assert list(batch.targets) == ["", "text 1", "text 2text 2"]
    (batch,) = rf.Loader(rf.open(path, target="json"), batch_size=3)
    assert batch.targets["n"].tolist() == [0, 1, 2]


def test_classes_number_the_names_in_members(tmp_path):
    members = [("0.jpg", IMAGES[0]), ("0.cls", b"owl\n"), ("1.jpg", IMAGES[1]), ("1.cls", b" 0\n")]
    path = write_tar(tmp_path / "a.tar", members)
    assert rf.open(path, classes=["cat", "owl"]).targets == [1, 0]
    with pytest.raises(rf.SampleError, match="'owl', which `classes` does not name"):
        rf.open(path, classes=["cat"])[0]


@pytest.mark.parametrize(
    ("options", "text"),
    [({"target": 3}, "must be the ending"), ({"target": "json"}, "no such member, only .cls")],
)
def test_a_target_that_cannot_be_had_is_refused(tmp_path, options, text):
    with pytest.raises(rf.ConfigError, match=text):
        rf.open(write_tar(tmp_path / "a.tar", labelled(IMAGES)), **options)


def link(name):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.LNKTYPE, "0.jpg"
    return member


@pytest.mark.parametrize(
    ("ending", "odd", "stage", "text"),
    [
        ("cls", [("1.cls", b"1")], "read", "no image member"),
        ("cls", [("1.jpg", IMAGES[1])], "label", "no .cls member"),
        ("cls", [link("1.jpg"), ("1.cls", b"1")], "read", "is a link.*--dereference"),
        ("cls", [("1.jpg", IMAGES[1]), link("1.cls")], "label", "is a link"),
        ("cls", [("1.jpg", IMAGES[1]), ("1.cls", b"")], "label", "not a whole number"),
        ("cls", [("1.jpg", IMAGES[1]), ("1.cls", b"1_0")], "label", "not a whole number"),
        ("txt", [("1.jpg", IMAGES[1]), ("1.txt", b"\xff")], "label", "not UTF-8"),
        ("json", [("1.jpg", IMAGES[1]), ("1.json", b"{")], "label", "not JSON"),
        ("json", [("1.jpg", IMAGES[1]), ("1.json", b"[" * 200_000)], "label", "not JSON"),
        ("cls", [("1.jpg", IMAGES[1][:900]), ("1.cls", b"1")], "decode", "ends before"),
    ],
)
def test_a_bad_sample_is_named_and_can_be_skipped(tmp_path, ending, odd, stage, text):
    good = [[(f"{n}.jpg", IMAGES[n]), (f"{n}.{ending}", b"5")] for n in (0, 2)]
    source = rf.open(path := write_tar(tmp_path / "a.tar", good[0] + odd + good[1]))
    with pytest.raises(rf.SampleError, match=text) as caught:
        source[1]
    error = caught.value
    assert (error.index, error.path, error.key, error.stage) == (1, str(path), "1", stage)
    with pytest.warns(rf.DataWarning, match="skipped"):
        (batch,) = rf.Loader(source, batch_size=3, on_error="skip")
    assert batch.indices.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("name", "spoil", "text"),
    [
        ("a.tar.gz", gzip.compress, "compressed with gzip"),
        ("a.tar", lzma.compress, "compressed with xz"),
        ("a.tar", lambda data: b"", "is empty"),
        ("a.tar", lambda data: b"version https://git-lfs" * 99, "is not a tar"),
        ("a.tar", lambda data: data[:2000], "is cut: it ends at byte 2000.*after 0000.cls"),
        ("a.tar", lambda data: data[:1100], "is cut"),
        ("a.tar", lambda data: data[:1024] + b"x" + data[1025:], "damaged.*byte 1024"),
        ("a.tar", lambda data: data[:1024] + bytes(512) + data[1536:], "damaged.*byte 1024"),
        ("a.tar", lambda data: data[:1024] + bytes(3 << 20), "damaged.*byte 1024"),
        ("a.tar", lambda data: data[:1024] * 2 + data[1024:], "0000.cls twice"),
        ("a.tar", lambda data: data[:1024] + bytes(1024), "no images, only .cls"),
        ("a.tar", lambda data: bytes(10240), "holds no images"),
        ("a.tar", lambda data: tarfile.TarInfo("n" * 5000).tobuf() + data, "over 4,096 bytes"),
    ],
)
def test_a_bad_tar_is_refused_by_name(tmp_path, name, spoil, text):
    (tmp_path / name).write_bytes(spoil(write_tar(tmp_path / "x", labelled(IMAGES)).read_bytes()))
    with pytest.raises(rf.FormatError, match=f"{name} .*{text}"):
        rf.open(tmp_path / name)


def test_a_tar_cut_between_members_is_warned_of(tmp_path):
    path = write_tar(tmp_path / "a.tar", labelled(IMAGES))
    with tarfile.open(path) as archive:
        os.truncate(path, archive.getmember("0005.cls").offset)
    with pytest.warns(rf.DataWarning, match="may be cut"):
        assert len(rf.open(path)) == 5


def test_a_tar_replaced_after_opening_is_an_error(tmp_path):
    source = rf.open(write_tar(tmp_path / "a.tar", labelled(IMAGES)))
    os.replace(write_tar(tmp_path / "b.tar", labelled(IMAGES[:5])), tmp_path / "a.tar")
    with pytest.raises(rf.FormatError, match="replaced"):
        source[0]


def test_a_tar_is_walked_once_unless_it_or_the_cache_changes(tmp_path, cache, scans):
    path = write_tar(tmp_path / "a.tar", labelled(IMAGES))
    assert everything(rf.open(path)) == everything(rf.open(path)) == numbered(IMAGES)
    assert len(scans) == 1
    before = path.stat()
    write_tar(path, labelled(IMAGES[::-1], 100))
    os.truncate(path, before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rf.open(path).targets == list(range(100, 112))
    (entry,) = cache.rglob("*.toc")
    for spoilt in (b"", entry.read_bytes()[:-9] + b"x" * 9):
        entry.write_bytes(spoilt)
        assert rf.open(path).names[-1] == "0111"
    assert len(scans) == 4


def test_openings_that_race_agree_and_leave_whole_entries(tmp_path, cache, scans):
    write_shards(tmp_path, IMAGES, 2)
    with ThreadPoolExecutor(8) as pool:
        sources = list(pool.map(rf.open, [tmp_path] * 8))
    assert all(everything(source) == numbered(IMAGES) for source in sources)
    assert len(os.listdir(cache / "tars")) == 6
    scans.clear()
    rf.open(tmp_path)
    assert scans == []


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch, scans):
    path = write_tar(tmp_path / "a.tar", labelled(IMAGES))
    monkeypatch.setenv("RECFEED_CACHE", str(path))
    assert len(rf.open(path)) == 12


def test_an_indexed_tar_needs_no_walk_and_no_learning_even_when_copied(tmp_path, scans):
    write_shards(tmp_path, IMAGES, 6)
    assert [index(tmp_path / f"s-00{n}.tar").tables for n in (0, 1)] == [6, 6]
    copy = shutil.copytree(tmp_path, tmp_path / "copy", copy_function=shutil.copy)
    scans.clear()
    with rf.Loader(rf.open(copy / "s-*"), batch_size=4, shuffle=True) as loader:
        assert sorted(n for _, labels in loader for n in labels) == list(range(12))
        assert loader.stats()["without_table"] == 0
    assert scans == []
    data = bytearray((copy / "s-001.tar").read_bytes())
    data[data.index(IMAGES[7]) + 700] ^= 1
    (copy / "s-001.tar").write_bytes(data)
    with pytest.raises(rf.SampleError, match="s-001.tar, sample 7.*checksum"):
        rf.open(copy)[7]


def test_a_stale_toc_is_not_used(tmp_path):
    index(path := write_tar(tmp_path / "a.tar", labelled(IMAGES)))
    os.remove(tmp_path / "a.tar.seek")
    write_tar(path, labelled(IMAGES[::-1]))
    with pytest.warns(rf.DataWarning, match="a.tar.toc is stale"):
        assert everything(rf.open(path)) == numbered(IMAGES[::-1])


def test_a_label_that_grew_unseen_by_the_toc_is_never_read_short(tmp_path):
    members = labelled(IMAGES * 3)
    index(path := write_tar(tmp_path / "a.tar", members))
    members[2] = ("0001.cls", b"12")
    source = rf.open(write_tar(path, members))
    with pytest.raises(rf.SampleError, match="the tar has changed"):
        source.read(1)


def test_version_1_of_the_toc_is_read(scans):
    source = rf.open(DATA / "formats" / "version1.tar")
    assert (source.names, source.targets, scans) == (["0000", "0001"], [0, 1], [])


def test_thousands_of_recs_are_one_source(tmp_path):
    write_rec(tmp_path / "first", IMAGES[:2])
    files = {suffix: (tmp_path / f"first{suffix}").read_bytes() for suffix in ("", ".idx")}
    for n in range(2000):
        (tmp_path / f"{n:04}.rec").write_bytes(files[""])
        (tmp_path / f"{n:04}.idx").write_bytes(files[".idx"])
    source = rf.open(tmp_path / "{0000..1999}.rec")
    with rf.Loader(source, [T.CenterCrop(8)], batch_size=500, shuffle=True) as loader:
        pairs = sorted((i, t) for b in loader for i, t in zip(b.indices, b.targets, strict=True))
    assert pairs == [(i, i % 2) for i in range(4000)]


def test_check_names_the_one_shard_whose_seek_file_is_damaged(tmp_path):
    write_shards(tmp_path, IMAGES, 6)
    index(tmp_path / "s-000.tar")
    (damaged := tmp_path / "s-001.tar.seek").write_bytes(b"junk")
    with pytest.warns(rf.DataWarning, match="damaged"):
        opened = rf.open(tmp_path)
    for given in (tmp_path, opened):
        assert [(p.kind, p.path) for p in rf.check(given).problems] == [("seek", str(damaged))]
