"""Parquet and Arrow files as sources: beside `datasets`, indexed, and at URLs."""
# ruff: noqa: E402

import contextlib
import os
import pickle
import runpy
import shutil

import numpy as np
import pytest

datasets = pytest.importorskip("datasets", reason="needs datasets")

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import constants
from support import DATA, assert_same_batches, decode, encode, s3_server
from support.mock_stores import HubHandler, S3Handler
from support.table_shards import LAYOUTS, table_of
from support.web_server import WebServer

import recfeed as rf
from recfeed import transforms as T
from recfeed._cli.main import main
from recfeed._sources.table import arrow_file, encoded, page_cache, parquet_file

# Noise, so that they are as large and as hard to compress as photos.
PHOTOS = [
    encode(np.random.default_rng(seed).integers(256, size=(200, 300, 3), dtype="u1"), quality=98)
    for seed in range(24)
]


def write_shards(folder, layout, images=PHOTOS):
    folder.mkdir(parents=True, exist_ok=True)
    table, ending = table_of(images), "arrow" if "stream" in layout else "parquet"
    for n in range(2):
        LAYOUTS[layout](table.slice(12 * n, 12), folder / f"train-{n:05}-of-00002.{ending}")
    return folder


def epoch(source, **options):
    with rf.Loader(source, [T.RandomCrop(64)], batch_size=4, shuffle=True, **options) as loader:
        return list(loader), loader.stats()


@pytest.mark.parametrize("name", ["train.parquet", "saved"])
@pytest.mark.parametrize("writer", ["2.14", "current"])
def test_pixels_labels_and_classes_are_those_of_datasets(tmp_path, writer, name):
    folder = DATA / "datasets2"
    if writer == "current":
        runpy.run_path(str(folder / "write.py"))["write"](folder := tmp_path)
    if name == "saved":
        expected = datasets.load_from_disk(str(folder / name))
    else:
        expected = datasets.Dataset.from_parquet(str(folder / name), cache_dir=str(tmp_path / "c"))
    source = rf.open(folder / name)
    assert source.classes == expected.features["label"].names
    with rf.Loader(source, batch_size=1, dtype="uint8") as loader:
        for (images, labels), row in zip(loader, expected, strict=True):
            assert labels.tolist() == [row["label"]]
            assert np.array_equal(images[0].transpose(1, 2, 0), row["image"].convert("RGB"))


@pytest.mark.parametrize("layout", ["stream", "plain", "snappy dictionary", "zstd", "stream zstd"])
def test_a_shuffled_epoch_equals_that_of_the_same_images_in_memory(tmp_path, layout):
    batches, stats = epoch(rf.open(write_shards(tmp_path, layout)))
    assert_same_batches(batches, epoch(rf.Images(PHOTOS, range(24)))[0])
    assert stats["planned_in_python"] == 0


@pytest.mark.parametrize("layout", ["snappy dictionary", "zstd"])
def test_worker_processes_read_them_too(tmp_path, layout):
    source = rf.open(write_shards(tmp_path, layout))
    with rf.Loader(source, [np.flipud], batch_size=24, dtype="uint8", workers=1) as loader:
        ((images, _),) = loader
    assert np.array_equal(images.transpose(0, 2, 3, 1)[:, ::-1], list(map(decode, PHOTOS)))


@pytest.mark.parametrize("layout", ["stream", "snappy dictionary", "zstd"])
@pytest.mark.parametrize(
    ("bad", "reason"), [(None, "is null"), (PHOTOS[0][:9000], "ends before")], ids=["null", "cut"]
)
def test_a_bad_row_is_named_by_its_file_and_its_row(tmp_path, layout, bad, reason):
    source = rf.open(write_shards(tmp_path, layout, [*PHOTOS[:15], bad, *PHOTOS[16:]]))
    with pytest.raises(
        rf.SampleError, match=rf"00001-of-00002\.\w+, sample 15 \(row 3\): .*{reason}"
    ):
        epoch(source)


@pytest.mark.parametrize("layout", ["stream", "snappy dictionary", "zstd"])
def test_a_shard_that_changes_while_it_is_open_is_noticed(tmp_path, layout):
    source = rf.open(write_shards(tmp_path, layout))
    source[0]
    write_shards(tmp_path, layout, PHOTOS[::-1])
    with pytest.raises(rf.FormatError, match="replaced or changed"):
        epoch(source, on_error="skip")


@pytest.mark.parametrize("layout", ["stream", "snappy dictionary", "zstd"])
def test_index_saves_the_scan_and_the_seek_tables(tmp_path, layout, monkeypatch):
    expected = epoch(rf.open(folder := write_shards(tmp_path / "set", layout)))[0]
    assert main(["index", str(folder)]) == 0
    assert sorted(path.suffix for path in folder.iterdir())[2:] == [".rows"] * 2 + [".seek"] * 2
    for shard in (parquet_file.ParquetShard, arrow_file.ArrowShard):
        monkeypatch.delattr(shard, "scan")
    batches, stats = epoch(rf.open(folder))
    assert_same_batches(batches, expected)
    assert stats["without_table"] == 0
    theirs = datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "cache"))
    assert list(theirs["label"]) == list(range(24))


def edit_unseen(path):
    """Index a file, and swap two rows. Its size, its time and most of its bytes stay."""
    images = [photo[:-2] + bytes(number) + photo[-2:] for number, photo in enumerate(PHOTOS * 2)]
    LAYOUTS["stream"](table_of(images), path)
    assert main(["index", str(path)]) == 0
    before = path.stat()
    images[1:3] = images[2], images[1]
    LAYOUTS["stream"](table_of(images), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    return images


def images_of(source):
    return [source.read(row)[0] for row in range(len(source))]


def test_an_edit_of_the_same_size_is_noticed(tmp_path):
    images = edit_unseen(path := tmp_path / "train.arrow")
    with pytest.warns(rf.DataWarning, match="Run `recfeed index` again"):
        batches = epoch(rf.open(path))[0]
    assert_same_batches(batches, epoch(rf.Images(images, range(48)))[0])
    (tmp_path / "train.rows.seek").unlink()
    assert images_of(rf.open(path)) == images
    assert main(["index", str(path)]) == 0
    assert images_of(rf.open(path)) == images


def test_the_index_of_a_copy_at_a_url_is_used_only_with_its_checksums(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    images = edit_unseen(tmp_path / "train.arrow")
    with WebServer(tmp_path) as server:
        with pytest.raises(rf.SampleError, match=r"\(row 1\).*run `recfeed index` again"):
            images_of(rf.open(server.url + "/train.arrow"))
        (tmp_path / "train.rows.seek").unlink()
        assert images_of(rf.open(server.url + "/train.arrow")) == images


def test_a_shard_and_a_rec_of_one_name_keep_their_own_seek_files(tmp_path):
    LAYOUTS["plain"](table_of(PHOTOS), shard := tmp_path / "train.parquet")
    assert main(["index", str(shard)]) == 0
    assert main(["pack", str(shard), str(tmp_path / "train.rec"), "--shuffle"]) == 0
    for path in (shard, tmp_path / "train.rec"):
        assert epoch(rf.open(path))[1]["without_table"] == 0


@pytest.mark.parametrize("top", [".", "set"])
def test_shards_inside_a_zip(tmp_path, top):
    folder = write_shards(tmp_path / "in" / top / "data", "snappy dictionary")
    path = shutil.make_archive(str(tmp_path / "archive"), "zip", tmp_path / "in")
    expected = epoch(rf.open(folder))[0]
    assert_same_batches(epoch(rf.open(path))[0], expected)
    assert main(["index", path]) == 0
    batches, stats = epoch(pickle.loads(pickle.dumps(rf.open(path))))
    assert_same_batches(batches, expected)
    assert stats["without_table"] == 0


@pytest.mark.parametrize("labels", [["train", "a/b c", "bus", None], [10, 2, 0, None]], ids=str)
def test_partitions_are_columns(tmp_path, labels):
    table = pa.table(
        {"image": PHOTOS[:8], "label": labels * 2, "split": ["train"] * 6 + ["test"] * 2}
    )
    pq.write_to_dataset(table, tmp_path, ["split", "label"])
    source = rf.open(tmp_path, split="train")
    found = {}
    for row in range(len(source)):
        with contextlib.suppress(rf.SampleError):
            image, label = source.read(row)
            found[PHOTOS.index(image)] = source.classes[label] if source.classes else label
    assert (len(source), found) == (6, {row: labels[row % 4] for row in (0, 1, 2, 4, 5)})
    assert len(rf.open(tmp_path / "split=train")) == 6


@pytest.fixture(params=["http", "s3", "hf"])
def store(request, tmp_path, monkeypatch):
    """A server with `open`, and with the `folder` whose files that opens."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in s3_server.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    root, content = tmp_path / "root", tmp_path / "content"
    content.mkdir()
    handler = {"s3": (S3Handler,), "hf": (HubHandler,)}.get(request.param, ())
    with WebServer(root, *handler) as server, WebServer(content) as server.content:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        server.signature, server.content.sent = "a", server.sent
        url, options = {
            "http": (server.url + "/bucket/data/train-{00000..00001}-of-00002.parquet", {}),
            "s3": ("s3://bucket/data", s3_server.options_for(server.server_port)),
            "hf": ("hf://datasets/me/set/bucket/data", {"endpoint": server.url, "token": False}),
        }[request.param]
        server.folder = root / "bucket/data"
        server.open = lambda: rf.open(url, storage_options=options)
        yield server


@pytest.mark.parametrize("layout", ["snappy dictionary", "zstd"])
def test_an_indexed_set_at_a_url_costs_little_more_than_its_images(store, layout, monkeypatch):
    assert main(["index", str(write_shards(store.folder, layout))]) == 0
    monkeypatch.delattr(parquet_file.ParquetShard, "scan")
    source = store.open()
    source[0]
    encoded._pages = page_cache.PageCache()
    store.sent.clear()
    assert [source.read(row) for row in range(24)] == list(zip(PHOTOS, range(24), strict=True))
    assert sum(store.sent) < 1.05 * sum(map(len, PHOTOS))
    encoded._pages = page_cache.PageCache()
    assert_same_batches(epoch(source)[0], epoch(rf.open(store.folder))[0])
