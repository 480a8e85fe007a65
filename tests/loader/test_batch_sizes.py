"""A size for each batch: BatchResize, AspectBuckets and ResizeToBucket."""

import json
import math
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, assert_same_batches, decode, encode, picture

import recfeed as rf
from recfeed import transforms as T
from recfeed.samplers import AspectBuckets, SizeBuckets

BUCKETS = [(32, 32), (24, 40), (40, 24), (16, 56)]
SIZES = [(30 + 17 * i % 61, 30 + 29 * i % 83) for i in range(30)]
FILES = [encode(picture(*size, seed), quality=90) for seed, size in enumerate(SIZES)]
FILES[3] = encode(picture(*SIZES[3]), "BMP")  # for Pillow
SOURCE = rf.Images(FILES, range(len(FILES)))
SQUARES = [(8, 8), (12, 12), (16, 16), (20, 20)]
PIXELS = {"dtype": "uint8", "layout": "NHWC"}


def unchanged(image):
    return image


def nearest(size):
    return min(BUCKETS, key=lambda b: abs(math.log(b[0] / b[1] * size[1] / size[0])))


def bucketed(source=SOURCE, steps=(), drop_last=False, crop="random", **options):
    sampler = AspectBuckets(source, BUCKETS, 4, drop_last=drop_last)
    steps = [T.ResizeToBucket(crop=crop), *steps]
    return rf.Loader(source, steps, sampler=sampler, batch_size=None, **PIXELS, **options)


def multiscale(source=SOURCE, steps=(), **options):
    steps = [T.BatchResize(SQUARES), *steps]
    return rf.Loader(source, steps, batch_size=4, shuffle=True, **PIXELS, **options)


each_loader = pytest.mark.parametrize("make", [bucketed, multiscale])


@pytest.mark.skipif(not PILLOW_IS_EXACT, reason="needs Pillow 13")
@pytest.mark.parametrize("crop", ["center", "random"])
def test_each_image_covers_its_nearest_bucket_with_pillows_pixels(crop):
    seen, corners = [], set()
    for batch in bucketed(crop=crop, fields=["image", "index", "crop_top_left", "original_size"]):
        for image, index, (top, left), size in zip(*batch.values(), strict=True):
            (height, width), (rows, columns) = SIZES[index], nearest(SIZES[index])
            scale = max(rows / height, columns / width)
            whole = Image.fromarray(decode(FILES[index]))
            whole = whole.resize((round(width * scale), round(height * scale)), Image.LANCZOS)
            expected = whole.crop((left, top, left + columns, top + rows))
            np.testing.assert_array_equal(image, expected)
            assert tuple(size) == (height, width)
            centre = round((whole.height - rows) / 2), round((whole.width - columns) / 2)
            corners.add((top, left) == centre)
            seen.append(index)
    assert sorted(seen) == list(range(len(FILES)))
    assert all(corners) == (crop == "center")


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_the_geometry_says_where_a_marked_pixel_lands(orientation, draft):
    shown = np.zeros((200, 400, 3), np.uint8)
    shown[62:78, 172:188] = 255  # its centre is x = 180, y = 70
    exif = Image.Exif()
    exif[274] = orientation
    stored = np.rot90(shown, {1: 0, 3: 2, 6: 1, 8: 3}[orientation])
    source = rf.Images([encode(stored, quality=98, exif=exif)] * 16, draft=draft)
    fields = ["image", "original_size", "crop_top_left", "matrix"]
    flips = set()
    for batch in bucketed(source, [T.RandomHorizontalFlip()], fields=fields):
        for image, size, (top, left), matrix in zip(*batch.values(), strict=True):
            weights = np.where(image[..., 0] > 20, image[..., 0], 0)
            y, x = ((np.indices(weights.shape) + 0.5) * weights).sum((1, 2)) / weights.sum()
            assert (tuple(size), image.shape) == ((200, 400), (24, 40, 3))
            np.testing.assert_allclose(matrix @ (180, 70, 1), (x, y, 1), atol=0.2)
            flips.add(is_flipped := matrix[0, 0] < 0)
            in_resized = y + top, (40 - x if is_flipped else x) + left
            np.testing.assert_allclose(in_resized, (70 * 0.12, 180 * 0.12), atol=0.2)
    assert flips == {False, True}


def test_of_buckets_with_one_ratio_the_nearest_in_area_is_taken():
    sampler = AspectBuckets([(500, 500), (1100, 1000), (90, 100)], [(512, 512), (1024, 1024)], 2)
    assert sorted(map(sorted, sampler.draw())) == [[0, 2], [1]]


def test_batch_resize_draws_each_size_and_resizes_as_resize_does():
    loader = multiscale()
    batches = [batch for _ in range(4) for batch in loader]
    sides = [batch.images.shape[1] for batch in batches]
    assert set(sides) == {8, 12, 16, 20}
    assert sides[:8] != sides[8:16]
    for batch in batches[:8]:
        steps = [T.Resize(batch.images.shape[1:3])]
        (expected,) = rf.Loader(SOURCE.subset(batch.indices), steps, batch_size=4, **PIXELS)
        np.testing.assert_array_equal(batch.images, expected.images)


def test_each_view_draws_its_own_size():
    steps = [T.Views(*[[T.BatchResize(SQUARES)]] * 2)]
    assert {a.shape == b.shape for (a, b), _ in rf.Loader(SOURCE, steps, batch_size=2)} == {0, 1}


@pytest.mark.parametrize("last_batch", ["keep", "pad", "rollover"])
def test_all_ranks_draw_the_same_size(last_batch):
    loaders = [multiscale(shard=(rank, 3), last_batch=last_batch) for rank in range(3)]
    sides = [[batch.images.shape[1] for _ in range(6) for batch in each] for each in loaders]
    assert sides[0] == sides[1] == sides[2]


@pytest.mark.parametrize("world", [2, 3, 5])
@pytest.mark.parametrize("drop_last", [False, True])
def test_all_ranks_take_equally_many_steps(world, drop_last):
    loaders = [bucketed(drop_last=drop_last, shard=(rank, world)) for rank in range(world)]
    epochs = [list(loader) for loader in loaders]
    assert set(map(len, epochs)) == {len(loaders[0])}
    batches = [batch for epoch in epochs for batch in epoch]
    assert all(nearest(SIZES[i]) == b.images.shape[1:3] for b in batches for i in b.indices)
    indices = [index for batch in batches for index in batch.indices]
    assert len(set(indices)) == len(indices)
    assert {len(b.indices) for b in batches} == {4} if drop_last else len(indices) == len(FILES)


@each_loader
@pytest.mark.parametrize("shard", [None, (1, 2)])
def test_a_resume_at_any_step_gives_the_same_batches(make, shard):
    whole = make(shard=shard, workers=0)
    expected = [*whole, *whole]
    for stop in range(len(whole)):
        first, second = make(shard=shard, workers=2), make(shard=shard, workers=1)
        seen = list(islice(first, stop))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert_same_batches([*seen, *second, *second], expected)


@each_loader
def test_the_engine_and_python_give_the_same_batches(make):
    native = make(workers=2)
    expected = list(native)
    assert native.stats()["planned_in_python"] == 1
    for steps, isolation in ([], "process"), ([unchanged], "thread"):
        with make(steps=steps, workers=1, isolation=isolation) as loader:
            assert_same_batches(list(loader), expected)


def test_a_bucket_survives_the_users_step():
    sampler = AspectBuckets(SIZES, BUCKETS, 4)
    pairs = [(decode(encoded), index) for index, encoded in enumerate(FILES)]
    steps = [unchanged, T.ResizeToBucket()]
    loader = rf.Loader(pairs, steps, sampler=sampler, batch_size=None, workers=0, **PIXELS)
    for batch, expected in zip(loader, bucketed(crop="center"), strict=True):
        np.testing.assert_array_equal(batch.images, expected.images)


@pytest.fixture
def damaged(tmp_path):
    """Sample 1 is no image, 2 is empty, 4 is missing, and 5 is cut after its header."""
    files = {**dict(enumerate(FILES)), 1: b"<html>", 2: b"", 5: FILES[5][:-100]}
    for index, encoded in files.items():
        (tmp_path / f"{index:02}.jpg").write_bytes(encoded)
    source = rf.Images([tmp_path / f"{index:02}.jpg" for index in files])
    (tmp_path / "04.jpg").unlink()
    return source


def test_a_bad_file_has_a_size_of_zeros(damaged):
    with pytest.warns(rf.DataWarning, match=r"01\.jpg.*\(0, 0\)") as warnings:
        sizes = list(damaged.sizes)
    assert len(warnings) == 1
    assert sizes == [(0, 0) if i in (1, 2, 4) else size for i, size in enumerate(SIZES)]
    assert sum(map(len, SizeBuckets(damaged.sizes, 4, buckets=3).draw())) == len(SIZES)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@each_loader
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_bad_files_are_left_to_the_error_policy(damaged, make, on_error):
    loader = make(damaged, on_error=on_error)
    indices = [index for batch in loader for index in batch.indices]
    assert {error.index for error in loader.errors} == {1, 2, 4, 5}
    assert set(indices) == set(range(len(FILES))) - {1, 2, 4, 5}
    assert len(indices) == len(FILES) - 4 * (on_error == "skip")
    with pytest.raises(rf.SampleError, match=r"0[1245]\.jpg"):
        list(make(damaged))


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_a_rank_whose_whole_batch_is_bad_still_takes_its_step():
    source = rf.Images([FILES[0]] * 4 + [encode(picture(20, 70))[:-50]])
    for rank in range(2):
        (batch,) = bucketed(source, on_error="replace", shard=(rank, 2))
        assert batch.images.shape in ((4, 32, 32, 3), (1, 16, 56, 3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rf.Loader(SOURCE, [T.ResizeToBucket()], batch_size=2), "AspectBuckets"),
        (lambda: T.ResizeToBucket(crop="centre"), "Did you mean 'center'"),
        (lambda: T.ResizeToBucket("cubic"), "interpolation"),
        (lambda: AspectBuckets(SOURCE, [], 2), "buckets must list"),
        (lambda: AspectBuckets(SOURCE, 5, 2), "buckets must list"),
        (lambda: AspectBuckets(SOURCE, (32, 32), 2), "in buckets"),
        (lambda: AspectBuckets(SOURCE, [(32, 0)], 2), "in buckets"),
        (lambda: AspectBuckets(SOURCE, set(BUCKETS), 2), "is a set"),
        (lambda: AspectBuckets(SOURCE, BUCKETS, 0), "batch_size"),
        (lambda: AspectBuckets(SOURCE, BUCKETS, 99, drop_last=True), "fewer buckets"),
        (lambda: AspectBuckets([3, 4], BUCKETS, 2), "source must be"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(rf.ConfigError, match=message):
        make()
