"""A data set's own values for each object, and its samples with no objects."""

import os

import numpy as np
import pytest
from support import picture
from support.spatial_targets import Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T

# A central crop of 20 drops the first. Each label is the box's row.
XYXY = np.array([[0, 0, 8, 8], [22, 14, 34, 26], [20, 12, 30, 20]])
CROP = T.CenterCrop(20)
IDS = np.array([70, 71, 72])


def boxes_of(count, **fields):
    return rf.Boxes(XYXY[:count], range(count), **fields)


def tracked(count):
    return {
        "boxes": boxes_of(count),
        "track": IDS[:count],
        "notes": {"pose": ["sits", "runs", "flies"][:count]},
        "weather": np.array([0.1, 0.2, 0.3]),  # as many as some samples have boxes
    }


def dataset(targets):
    return [(picture(40, 56), target) for target in targets]


@pytest.fixture(params=[Drawn, dataset])
def source_of(request):
    return request.param


def targets_of(source, steps, **options):
    return [target for _, target in first_batch(source, steps, collate=list, **options)]


def assert_follows(target):
    rows = target["boxes"].labels
    assert target["track"].tolist() == IDS[rows].tolist()
    assert target["notes"]["pose"] == [["sits", "runs", "flies"][row] for row in rows]
    assert target["weather"].tolist() == [0.1, 0.2, 0.3]


def test_values_for_each_object_go_with_its_box_and_others_stay(source_of):
    source = source_of(list(map(tracked, (3, 2, 1, 0))))
    targets = targets_of(source, [CROP])
    assert [target["track"].tolist() for target in targets] == [[71, 72], [71], [], []]
    for target in [*targets, *targets_of(source, [CROP], batch_size=1)]:
        assert_follows(target)


def test_they_may_lie_in_a_tuple(source_of):
    source = source_of([(boxes_of(n), IDS[:n], np.ones(3)) for n in (3, 2)])
    _, ids, whole = targets_of(source, [CROP])[0]
    assert (ids.tolist(), len(whole)) == ([71, 72], 3)


@pytest.mark.parametrize("step", [T.Mosaic(56), T.MixObjects()])
def test_they_are_joined_with_the_boxes_of_other_samples(source_of, step):
    given = [tracked(n) | {"area": IDS[:n]} for n in (3, 2, 1, 3)]
    source = source_of([*given, {"boxes": boxes_of(0), "weather": given[0]["weather"]}])
    targets = targets_of(source, [step, T.CenterCrop(50)], seed=0)
    assert max(len(target["boxes"]) for target in targets) > 3
    for target in targets:
        assert_follows(target)
        assert target["area"].tolist() == target["track"].tolist()


@pytest.mark.parametrize("steps", [[], [T.Pad(1)]])
def test_they_are_left_out_with_a_crowd(source_of, steps):
    given = [tracked(n) | {"boxes": boxes_of(n, crowd=[0, 1, 0][:n])} for n in (3, 1)]
    target = first_batch(source_of(given), steps, collate="torchvision").targets[0]
    assert (target["track"].tolist(), len(target["weather"])) == ([70, 72], 3)


def test_a_value_that_may_be_either_stays_with_a_warning_unless_its_key_tells(source_of):
    target = {"boxes": boxes_of(1), "image_id": np.array([5]), "gt_labels": np.array([4])}
    (cropped,) = targets_of(source_of([target]), [CROP])
    assert (cropped["image_id"].tolist(), cropped["gt_labels"].tolist()) == ([5], [])
    source = source_of([target | {"weight": np.array([0.5])}])
    assert targets_of(source, [T.Pad(1)])[0]["weight"].tolist() == [0.5]
    with pytest.warns(rf.DataWarning, match="'weight'.*`extra`.*'image'"):
        assert targets_of(source, [CROP])[0]["weight"].tolist() == [0.5]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_value_that_is_as_long_as_the_boxes_by_chance_ends_no_run(workers):
    scaled = T.Map(lambda image, target: (image, target | {"scale": np.ones(2)}))
    source = dataset({"boxes": boxes_of(count)} for count in (3, 1, 2))
    with pytest.warns(rf.DataWarning, match="'scale' stays whole"):
        targets = targets_of(source, [scaled, CROP], workers=workers)
    assert [len(target["scale"]) for target in targets] == [2, 2, 2]


@pytest.mark.frameworks
def test_they_follow_tv_tensors_and_other_libraries(torch, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    library = pytest.importorskip("albumentations")
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    def in_tv_form(count):
        boxes = tv_tensors.BoundingBoxes(XYXY[:count], format="XYXY", canvas_size=(40, 56))
        return tracked(count) | {"boxes": boxes, "track": torch.from_numpy(IDS[:count])}

    for step in (CROP, T.RandomApply([v2.CenterCrop(20)], p=1), library.CenterCrop(20, 20)):
        for form in (tracked, in_tv_form):
            target = targets_of(dataset(map(form, (3, 2))), [step])[0]
            assert (len(target["boxes"]), target["track"].tolist()) == (2, [71, 72])
            assert (target["notes"]["pose"], len(target["weather"])) == (["runs", "flies"], 3)


MASKS = np.ones((1, 40, 56), np.uint8)
POINTS = np.full((1, 5, 3), 2, np.float32)
CORNERS = [[[0, 0], [8, 0], [8, 8], [0, 8]]]
NOTHING = rf.Boxes([], [])
FULL = {
    "fields": boxes_of(1, masks=MASKS, keypoints=POINTS),
    "keys": {"boxes": boxes_of(1), "masks": rf.Mask(MASKS[0, ..., None]), "keypoints": POINTS},
}


@pytest.mark.parametrize("form", FULL)
def test_a_batch_with_no_objects_has_the_fields_of_the_others(source_of, form):
    empty = NOTHING if form == "fields" else {"boxes": NOTHING}
    source, options = source_of([empty, empty, FULL[form]]), {"batch_size": 2}
    batch = first_batch(source, [T.Pad(2)], collate="yolo", **options)
    assert (batch["masks"].shape, batch["keypoints"].shape) == ((0, 44, 60), (0, 5, 3))
    for steps, size in (([], (40, 56)), ([T.Pad(2)], (44, 60))):
        target = first_batch(source, steps, collate="torchvision", **options).targets[0]
        assert (target["masks"].shape, target["keypoints"].shape) == ((0, *size), (0, 5, 3))
    assert NOTHING.masks is None


def test_a_batch_with_no_objects_has_the_angle_and_the_extra_columns(source_of):
    source = source_of([NOTHING, boxes_of(1, corners=CORNERS, extra={"track": [7]})])
    assert first_batch(source, collate="yolo", batch_size=1)["bboxes"].shape == (0, 5)
    padded = first_batch(source, [CROP], collate="pad", batch_size=1).targets.data
    assert (padded.corners.shape, padded.extra["track"].shape) == ((1, 0, 4, 2), (1, 0))


@pytest.mark.frameworks
def test_tv_tensors_with_no_objects_get_the_masks_of_the_others(torch):
    from torchvision import tv_tensors

    def target(count):
        boxes = tv_tensors.BoundingBoxes(XYXY[:count], format="XYXY", canvas_size=(40, 56))
        return {"boxes": boxes, "labels": torch.arange(count)}

    source = dataset([target(0), target(1) | {"masks": tv_tensors.Mask(MASKS)}])
    (empty,) = first_batch(source, [CROP], collate="torchvision", batch_size=1).targets
    assert empty["masks"].shape == (0, 20, 20)


class WithDeadlySample(list):
    def __getitem__(self, index):
        return os._exit(9) if index == 1 else super().__getitem__(index)


def test_a_sample_that_kills_its_worker_is_not_blamed_on_an_empty_one():
    source = WithDeadlySample(dataset([NOTHING, NOTHING, FULL["fields"]]))
    options = {"workers": 1, "batch_size": 1, "sampler": [0], "collate": "yolo"}
    assert first_batch(source, **options)["masks"].shape == (0, 40, 56)
