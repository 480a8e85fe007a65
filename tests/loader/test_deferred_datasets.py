"""rf.Loader on a data set that opens its own images."""

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, encode, picture

import recfeed as rf
from recfeed import transforms as T
from recfeed._loader.seek_tables import SeekTables

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork"),
    pytest.mark.skipif(not PILLOW_IS_EXACT, reason="this Pillow turns deferring off"),
]


def photos(folder, last=lambda image: image):
    paths = [folder / f"{number}.jpg" for number in range(6)]
    for number, path in enumerate(paths):
        path.write_bytes(encode(picture(200, 260, number), "jpeg"))

    class Photos:
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            with Image.open(paths[index]) as image:
                return last(image.convert("RGB").crop((index, 9, 150 + index, 170))), index

    return Photos()


def two_epochs(dataset, steps=(), **options):
    with rf.Loader(dataset, steps, batch_size=4, shuffle=True, **options) as loader:
        first = [images.tobytes() for images, _ in loader]
        loader.close()
        return first + [images.tobytes() for images, _ in loader], loader


@pytest.mark.parametrize("isolation", ["thread", "process", "fork"])
def test_tables_outlast_the_workers(tmp_path, isolation):
    dataset = photos(tmp_path, np.asarray)
    got, loader = two_epochs(dataset, workers=1, isolation=isolation)
    expected, plain = two_epochs(dataset, workers=0, defer=False)
    assert got == expected
    stats = loader.stats()
    assert (stats["deferred"], stats["without_table"], stats["tables"]) == (12, 6, 6)
    assert "12 images deferred" in loader.explain()
    assert plain.stats()["deferred"] == 0
    assert "off, since defer=False" in plain.explain()


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop(32), T.ColorJitter(0.3, 0.3), T.Normalize((0.5,) * 3, (0.2,) * 3)],
        [T.RandomCrop(40), lambda image: image // 2, T.RandomHorizontalFlip()],
        [T.Views([T.RandomResizedCrop(32)], [T.RandomResizedCrop(32)])],
    ],
)
def test_steps_go_on_from_a_deferred_image(tmp_path, steps):
    def batch(defer):
        loader = rf.Loader(photos(tmp_path), steps, batch_size=6, workers=0, defer=defer)
        return np.array(next(iter(loader))[0]), loader.stats()["deferred"]

    (got, deferred), (expected, _) = batch(True), batch(False)
    np.testing.assert_array_equal(got, expected)
    assert deferred == 6


def test_a_step_that_opens_an_image_gets_pillows_own(tmp_path):
    def step(image):
        with Image.open(tmp_path / "0.jpg") as other:
            assert type(other.convert("RGB")) is Image.Image
        return image

    assert two_epochs(photos(tmp_path), [step], workers=0)[1].stats()["deferred"] == 12


@pytest.mark.parametrize("cap_mb", [0, 0.004])
def test_the_cap_on_tables_changes_no_batch(tmp_path, cap_mb):
    dataset = photos(tmp_path, np.asarray)
    got, loader = two_epochs(dataset, workers=0, seek_memory_mb=cap_mb)
    assert got == two_epochs(dataset, workers=0, defer=False)[0]
    assert loader.stats()["tables_mb"] <= cap_mb


def test_shared_tables_keep_what_fits_and_give_the_newest():
    tables = SeekTables(0.02).shared
    entries = {key * 2**57: bytes([key]) * 100 for key in range(100)}
    for key, entry in [(0, b"old"), *entries.items()]:
        tables.put(key, entry)
    assert {key: tables.get(key) for key in entries} == entries
    assert not tables.usage()[2]
    tables.put(1, bytes(20_000))
    assert tables.get(1) is None
    assert tables.usage()[::2] == (101, True)
