"""Globs and listings on an imitation of S3, which can fail any one request."""

import glob
import itertools
import os
import time

import pytest
from support import s3_server
from support.mock_stores import S3Handler
from support.source_kinds import IMAGES
from support.web_server import WebServer

import recfeed as rf
from recfeed._io import Storage

pytest.importorskip("s3fs", reason="needs s3fs")
fsspec = pytest.importorskip("fsspec", reason="needs fsspec")

FILES = [f"{folder}/{n}.jpg" for folder in ("a", "b", "b/c/d", ".e", "ab") for n in range(4)]
FILES += ["top.jpg", "a/.hidden.jpg"]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    root = tmp_path_factory.mktemp("s3")
    for name, image in zip(FILES, IMAGES, strict=False):
        (path := root / "bucket/set" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    fsspec.filesystem("memory").put(f"{root}/bucket/", "/globbed", recursive=True)
    with pytest.MonkeyPatch.context() as patch, WebServer(root, S3Handler) as server:
        for name, value in s3_server.ENVIRONMENT.items():
            patch.setenv(name, value)
        server.options, server.root = s3_server.options_for(server.server_port), root / "bucket"
        yield server
    fsspec.filesystem("memory").rm("/globbed", recursive=True)


@pytest.fixture
def s3(bucket):
    bucket.trouble = lambda path: None
    bucket.requests.clear()
    return bucket


def fail_listings(server, numbers, trouble=500):
    count = itertools.count(1)
    server.trouble = lambda path: trouble if "list-" in path and next(count) in numbers else None


@pytest.mark.parametrize(
    "pattern",
    [
        *("set/*", "set/*/", "*/*/*.jpg", "set/a*/[12].jpg", "set/?/0.jpg", "set/*/c/d/*"),
        *("**/*.jpg", "set/**/d/*", "**/c/**/[!0].jpg", "set/.*/*", "set/*/.*", "none/*/*"),
    ],
)
@pytest.mark.parametrize("top", ["s3://bucket", "memory://globbed"])
def test_a_glob_matches_what_it_matches_on_a_disk(s3, top, pattern):
    expected = glob.glob(pattern, root_dir=s3.root, recursive=True)
    found = Storage(s3.options if top[0] == "s" else None).glob(f"{top}/{pattern}")
    assert found == sorted(f"{top}/{os.path.normpath(name)}" for name in expected)


def test_a_deep_glob_lists_s3_once_and_not_by_folders(s3):
    assert len(Storage(s3.options).glob("s3://bucket/set/**/*.jpg")) == 17
    assert len(s3.requests) == -(-len(FILES) // 3)


@pytest.mark.parametrize(("pattern", "count"), [("*/*.jpg", 12), ("**/*.jpg", 17)])
def test_no_failed_listing_drops_a_match(s3, pattern, count):
    storage, url = Storage(s3.options), f"s3://bucket/set/{pattern}"
    assert len(expected := storage.glob(url)) == count
    for failing in range(1, (needed := len(s3.requests)) + 1):
        s3.requests.clear()
        fail_listings(s3, [failing])
        assert storage.glob(url) == expected
        assert len(s3.requests) == needed + 1  # only that page is asked for again


@pytest.mark.parametrize(("status", "text"), [(500, "tries"), (403, "denied")])
def test_a_folder_that_cannot_be_listed_is_an_error(s3, status, text):
    s3.trouble = lambda path: status if "prefix=set%2Fb%2F" in path else None
    with pytest.raises(rf.FormatError, match=f"set/b cannot be read.*{text}"):
        rf.open("s3://bucket/set/*/*.jpg", storage_options={**s3.options, "timeout_s": 3})


def test_a_listing_waits_as_long_as_s3_asks(s3):
    storage = Storage(s3.options)
    expected = storage.entries("s3://bucket/set/b")
    fail_listings(s3, [2], (503, {"Retry-After": "1"}))
    began = time.monotonic()
    assert (
        storage.entries("s3://bucket/set/b") == expected == (["c"], [f"{n}.jpg" for n in range(4)])
    )
    assert time.monotonic() - began >= 1
