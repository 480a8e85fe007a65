"""Pictures that are made of several samples."""

import io
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from support import instance_sets

import recfeed as rf
from recfeed import transforms as T

COUNT = 20
MOSAIC = (T.Mosaic(40, fill=0),)


def flat_images(folder=None, suffix=".jpg"):
    """Sample n is 40 x 30 pixels of the level 10 n + 5, with one box of the class n."""
    items = []
    for number in range(COUNT):
        Image.new("L", (40, 30), 10 * number + 5).save(
            file := io.BytesIO(), Image.registered_extensions()[suffix]
        )
        items.append(file.getvalue())
        if folder:
            (path := folder / f"{number}{suffix}").write_bytes(items.pop())
            items.append(path)
    return items


def source_of(items):
    return rf.Images(items, [rf.Boxes([[0, 0, 40, 30]], [n]) for n in range(COUNT)])


def loader_of(source, steps=MOSAIC, **options):
    return rf.Loader(source, steps, **{"batch_size": 4, "dtype": "uint8", "workers": 0} | options)


def labels_of(batches):
    return [boxes.labels.tolist() for batch in batches for boxes in batch.targets]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
def test_a_mosaic_has_four_tiles_around_one_centre(suffix):
    centres = []
    for batch in loader_of(source_of(flat_images(suffix=suffix)), shuffle=True):
        for index, image, boxes in zip(batch.indices, *batch, strict=True):
            x, y = boxes.xyxy[0, 2:].astype(int)
            tiles = [(x - 40, y - 30), (x, y - 30), (x - 40, y), (x, y)]
            expected = Image.new("L", (80, 80))
            for label, (left, top), box in zip(boxes.labels, tiles, boxes.xyxy, strict=True):
                expected.paste(int(10 * label + 5), (left, top, left + 40, top + 30))
                assert box.tolist() == np.clip([left, top, left + 40, top + 30], 0, 80).tolist()
            np.testing.assert_array_equal(image[0], expected)
            assert boxes.labels[0] == index
            centres += [x, y]
    assert 20 <= min(centres) < 26
    assert 54 < max(centres) < 60


def test_only_a_part_is_rendered_but_it_is_that_of_the_whole(tmp_path):
    source = rf.COCO(instance_sets.write_coco(tmp_path, suffix=".jpg"))
    steps = [T.RandomHSV(), T.Mosaic(100)]
    wholes = np.concatenate([batch.images for batch in loader_of(source, steps)])
    parts = np.concatenate(
        [batch.images for batch in loader_of(source, [*steps, T.CenterCrop(50)])]
    )
    np.testing.assert_array_equal(parts, wholes[..., 75:125, 75:125])


def test_without_its_chance_a_mosaic_is_a_letterbox():
    source = source_of(flat_images())
    found, expected = (
        next(iter(loader_of(source, [s]))) for s in (T.Mosaic(80, p=0), T.Letterbox(80))
    )
    np.testing.assert_array_equal(found.images, expected.images)
    assert found.targets == expected.targets


def test_mix_objects_blends_two_samples_by_a_beta_draw():
    shares = []
    loader = loader_of(source_of(flat_images()), [T.MixObjects(alpha=8)])
    for _ in range(20):
        for images, targets in loader:
            for image, boxes in zip(images, targets, strict=True):
                own, other = 10 * boxes.labels + 5
                assert image.min() == image.max()
                shares += (
                    [(int(image.max()) + 0.5 - own) / (other - own)]
                    if abs(other - own) > 50
                    else []
                )
    assert np.mean(shares) == pytest.approx(0.5, abs=0.03)
    assert np.std(shares) == pytest.approx((4 * (2 * 8 + 1)) ** -0.5, rel=0.15)


def test_a_mixed_sample_has_been_through_the_earlier_steps():
    steps = [T.Compose([T.Mosaic(40), T.RandomApply([T.MixObjects()], 1)])]
    found = labels_of(loader_of(source_of(flat_images()), steps))
    assert {len(labels) for labels in found} == {8}
    assert np.mean([len(set(labels)) for labels in found]) > 6


def test_the_others_depend_on_the_seed_the_epoch_and_the_position():
    source = source_of(flat_images())
    loader = loader_of(source, shuffle=True)
    first, second = labels_of(loader), labels_of(loader)
    assert [row[1:] for row in first] != [row[1:] for row in second]
    assert first != labels_of(loader_of(source, shuffle=True, seed=1))
    assert first == labels_of(loader_of(source, shuffle=True, batch_size=7, workers=2))
    assert len({label for row in first + second for label in row[1:]}) == COUNT

    stopped, resumed = (loader_of(source, shuffle=True) for _ in range(2))
    seen = labels_of(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    assert seen + labels_of(resumed) == first
    ranks = [labels_of(loader_of(source, shuffle=True, shard=(rank, 2))) for rank in (0, 1)]
    assert sorted(ranks[0] + ranks[1]) == sorted(first)


@pytest.mark.parametrize("sampler", [list(range(8)), rf.samplers.Weighted([1] * 8 + [0] * 12)])
def test_samples_that_a_sampler_holds_back_stay_out(sampler):
    found = labels_of(loader_of(source_of(flat_images()), sampler=sampler))
    assert max(map(max, found)) < 8


@pytest.mark.parametrize("as_data_set", [False, True])
@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
def test_a_bad_tile_is_named_and_follows_on_error(tmp_path, on_error, as_data_set):
    source = source_of(paths := flat_images(tmp_path))
    rows = labels_of(loader_of(source))
    bad = next(label for label in rows[0][1:] if label > 3)
    paths[bad].write_bytes(paths[bad].read_bytes()[:-20])

    class DataSet:
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            return source[index]

    loader = loader_of(DataSet() if as_data_set else source, on_error=on_error)
    if on_error == "raise":
        with pytest.raises(rf.SampleError, match=f"{bad}.jpg") as caught:
            next(iter(loader))
        assert caught.value.index == bad
        return
    with pytest.warns(UserWarning, match=f"{bad}.jpg"):
        found = labels_of([next(iter(loader))])
    assert [error.index for error in loader.errors] == [bad]
    if on_error == "skip":
        assert found == [[label for label in row if label != bad] for row in rows[:4]]
    else:
        assert all(len(row) == 4 and bad not in row for row in found)


@pytest.mark.frameworks
@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_remote_tiles_are_read_ahead_with_their_rows(suffix):
    fsspec = pytest.importorskip("fsspec")
    items = flat_images(suffix=suffix)
    urls = [f"memory://tiles/{number}{suffix}" for number in range(COUNT)]
    for url, item in zip(urls, items, strict=True):
        fsspec.filesystem("memory").pipe(url, item)
    loader = loader_of(source_of(urls), workers=2)
    for found, expected in zip(loader, loader_of(source_of(items)), strict=True):
        np.testing.assert_array_equal(found.images, expected.images)
    assert loader.stats()["read_ahead"] == COUNT


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([T.RandomApply([T.Resize(9), T.MixObjects()])], "Put it first in its container"),
        ([T.RandomOrder([T.Mosaic(9), T.Resize(9)])], "Put it first in its container"),
        ([T.Mosaic(9)] * 5, "more than 256 samples"),
        ([T.Mosaic(9), T.Views([T.Resize(9)], [T.Resize(5)])], "Views conflicts"),
        ([T.Normalize(0, 1), T.MixObjects()], "Move MixObjects before Normalize"),
    ],
)
def test_steps_that_cannot_overlay_are_refused(steps, message):
    with pytest.raises(rf.ConfigError, match=message):
        loader_of(source_of(flat_images()), steps, dtype=None)


def test_targets_that_cannot_be_joined_are_refused():
    with pytest.raises(rf.ConfigError, match="For classes, use MixUp or CutMix"):
        loader_of(rf.Images(flat_images(), range(COUNT)))
    target = {"boxes": rf.Boxes([[0, 0, 4, 4]], [0]), "keypoints": [[[1, 1, 2]]]}
    with pytest.raises(rf.SampleError, match="cannot join the target's 'keypoints'"):
        list(loader_of([(np.zeros((9, 9, 3), np.uint8), target)]))
