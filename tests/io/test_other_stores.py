"""Stores that are built on fsspec's buffered file, and whose replies do not show a change."""

import hashlib
import os

import pytest
from support import write_rec
from support.source_kinds import IMAGES, STEPS

import recfeed as rf

fsspec = pytest.importorskip("fsspec", reason="needs fsspec")

APART = [image + bytes(9000) for image in IMAGES]  # too far to share a request


class Store(fsspec.AbstractFileSystem):
    """It serves the folder `root`, and remembers each answer until it is told to forget."""

    def __init__(self, **options):
        super().__init__(**options)
        self._seen = {}

    def invalidate_cache(self, path=None):
        self._seen = {}

    def ls(self, path, detail=True):
        self.log.append("ls")
        if not self.may_list:
            raise OSError(f"Forbidden: b/{path}/o\nThe caller lacks storage.objects.list")
        return [self._info(f"{path}/{name}") for name in os.listdir(self.root / path)]

    def info(self, path):
        if path not in self._seen:
            self.log.append("info")
            self._seen[path] = self._info(path)
        return self._seen[path]

    def _info(self, path):
        if (file := self.root / path).is_dir():
            return {"name": path, "type": "directory", "size": 0}
        data = file.read_bytes()
        return {"name": path, "type": "file", "size": len(data), "sha": hashlib.sha1(data).digest()}

    def _open(self, path, mode, block_size=None, **options):
        return StoreFile(self, path, mode, **options)


class StoreFile(fsspec.spec.AbstractBufferedFile):
    def _fetch_range(self, start, end):
        if not (data := (self.fs.root / self.path).read_bytes()[start:end]):
            raise OSError("416 Range Not Satisfiable")
        self.fs.log.append(len(data))
        return data


@pytest.fixture
def store(tmp_path):
    name = f"mock{os.urandom(4).hex()}"
    facts = {"protocol": name, "root": tmp_path, "log": [], "may_list": True}
    fsspec.register_implementation(name, made := type(name, (Store,), facts))
    made.url, made.folder = f"{name}://set", tmp_path / "set"
    made.folder.mkdir()
    return made


def write_shards(store):
    for shard in range(12):
        write_rec(store.folder / f"{shard:02}.rec", APART, range(24 * shard, 24 * shard + 24))
    return f"{store.url}/{{00..11}}.rec"


def labels_of(source, **options):
    with rf.Loader(source, STEPS, batch_size=24, shuffle=True, workers=1, **options) as loader:
        return sorted(label for batch in loader for label in batch.targets.tolist())


def test_a_shuffled_sample_costs_about_one_request_and_its_own_bytes(store):
    source = rf.open(write_shards(store))
    store.log.clear()
    assert labels_of(source, prefetch=0) == list(range(288))
    assert len(store.log) < 1.2 * 288
    stored = sum(path.stat().st_size for path in store.folder.glob("*.rec"))
    assert sum(size for size in store.log if isinstance(size, int)) < 1.01 * stored


@pytest.mark.parametrize("may_list", [True, False])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_change_to_one_of_many_shards_is_an_error(store, may_list, is_removed):
    store.may_list = may_list
    source = rf.open(write_shards(store))
    store.log.clear()
    assert labels_of(source, prefetch=0) == list(range(288))
    assert may_list or store.log.count("ls") <= 1
    write_rec(store.folder / "07.rec", APART)
    if is_removed:
        (store.folder / "07.rec").unlink()
    with pytest.raises(rf.FormatError, match="07.rec (has changed|was removed) since"):
        labels_of(source, on_error="skip")


def test_an_image_file_is_one_request_and_an_empty_one_is_a_bad_sample(store):
    for number, image in enumerate([*IMAGES[:4], b""]):
        (store.folder / f"{number}.jpg").write_bytes(image)
    source = rf.Images([f"{number}.jpg" for number in range(6)], root=store.url)
    source.read(0)
    store.log.clear()
    assert [source.read(row)[0] for row in range(4)] == list(IMAGES[:4])
    assert store.log == list(map(len, IMAGES[:4]))
    for row in (4, 5):
        with pytest.raises(rf.SampleError):
            source[row]


def test_cached_images_are_read_again_only_when_they_have_changed(store, tmp_path):
    for number in range(3):
        (store.folder / f"{number}.jpg").write_bytes(IMAGES[number])
    options = {"cache_dir": tmp_path / "cache", "cache_mb": 1}
    for last, downloads in [(IMAGES[2], 3), (IMAGES[2], 0), (IMAGES[9], 1)]:
        (store.folder / "2.jpg").write_bytes(last)
        source = rf.Images(["0.jpg", "1.jpg", "2.jpg"], root=store.url, storage_options=options)
        store.log.clear()
        assert [source.read(row)[0] for row in range(3)] == [*IMAGES[:2], last]
        assert len(store.log) - store.log.count("info") == downloads
