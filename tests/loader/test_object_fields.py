"""What lies beside the boxes in a target: it moves with them, or it is an error."""

import numpy as np
import pytest
from PIL import Image
from support import encode, picture
from support.spatial_targets import BOXES, Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T

FLIP = T.RandomHorizontalFlip(1)
XYXY = np.array([[0, 0, 8, 8], [22, 14, 34, 26], [20, 12, 30, 20]])
PLANES = np.zeros((3, 40, 56), np.uint8)
for plane, (left, top, right, bottom) in zip(PLANES, XYXY, strict=True):
    plane[top:bottom, left:right] = 1
POINTS = np.float32([[[2, 2, 2], [4, 4, 2]], [[24, 16, 2], [50, 16, 1]], [[21, 13, 2], [0, 0, 0]]])


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    return pytest.importorskip("albumentations")


def objects(rows=slice(None), listed=False):
    """A central crop of 20 drops the first of them, and the last is a crowd."""
    planes = PLANES[rows]
    return {
        "boxes": rf.Boxes(XYXY, [0, 1, 2], crowd=[0, 0, 1])[rows],
        "masks": list(map(rf.Mask, planes)) if listed else rf.Mask(planes.transpose(1, 2, 0)),
        "area": [64.0, 144.0, 80.0][rows],
        "iscrowd": np.array([0, 0, 1])[rows],
        "orig_size": np.array([40, 56, 3]),
    }


@pytest.mark.parametrize("listed", [False, True])
def test_the_rows_of_an_object_go_together(listed):
    source = Drawn([objects(rows, listed) for rows in (slice(3), slice(1), slice(0))])
    options = {"collate": "torchvision", "last_batch": "pad", "batch_size": 4}
    full, *empty = first_batch(source, [T.CenterCrop(20), T.Pad(2)], **options).targets
    assert full["boxes"].tolist() == [[6, 6, 18, 18]]
    np.testing.assert_array_equal(full["masks"], [np.pad(PLANES[1, 10:30, 18:38], 2)])
    assert (full["area"].tolist(), full["iscrowd"].tolist()) == ([144], [0])
    assert full["orig_size"].tolist() == [40, 56, 3]
    for target in empty:
        assert (target["masks"].shape, len(target["area"])) == ((0, 24, 24), 0)


@pytest.mark.frameworks
def test_the_rows_go_together_through_other_libraries(library, torch):
    from torchvision.transforms import v2

    source = Drawn([objects(), objects(slice(0)), objects(slice(1))])
    for step in (T.RandomApply([v2.CenterCrop(20)], p=1), library.CenterCrop(20, 20)):
        full, *empty = first_batch(source, [step], collate="torchvision", output="torch").targets
        np.testing.assert_array_equal(full["masks"], PLANES[1:2, 10:30, 18:38])
        assert full["area"].tolist() == [144]
        assert [target["masks"].shape for target in empty] == [(0, 20, 20)] * 2


def test_rows_that_do_not_match_the_boxes_are_refused():
    def drop_a_box(image, target):
        return image, target | {"boxes": target["boxes"][1:]}

    with pytest.raises(rf.RecfeedError, match="a row of 'masks' for each box.*3 of them and 2"):
        first_batch(Drawn([objects()]), [T.Map(drop_a_box)], collate="torchvision")


def test_keypoints_move_and_those_that_leave_become_invisible():
    source = Drawn([{"boxes": rf.Boxes(XYXY, [0, 1, 2]), "keypoints": POINTS}])
    steps = [T.CenterCrop(20), T.Pad(20), T.Resize((120, 180))]
    (target,) = first_batch(source, steps, collate="torchvision").targets
    expected = [[[78, 52, 2], [0, 0, 0]], [[69, 46, 2], [0, 0, 0]]]
    np.testing.assert_allclose(target["keypoints"], expected, atol=1e-4)


def test_a_keypoint_stays_on_its_pixel_through_warps():
    mask = np.zeros((40, 56), np.uint8)
    mask[18:23, 28:33] = 1
    target = {"boxes": BOXES[:1], "keypoints": [[[30.5, 20.5, 2]]], "mask": rf.Mask(mask)}
    steps = [T.RandomRotation(90), FLIP, T.RandomPerspective(0.3, p=1), T.Resize((80, 80))]
    targets = first_batch(Drawn([target] * 8), steps, collate="torchvision").targets
    for moved in targets:
        x, y, _ = moved["keypoints"][0, 0].astype(int)
        assert moved["mask"][y, x] == 1


def test_mirroring_several_keypoints_is_refused():
    source = Drawn([{"boxes": rf.Boxes(XYXY, [0, 1, 2]), "keypoints": POINTS}])
    with pytest.raises(rf.SampleError, match="mirrors its keypoints"):
        first_batch(source, [FLIP])


STRANDED = {
    "named boxes": {"boxes": np.float32([[0.1, 0.1, 0.5, 0.5]])},
    "one box in a list": {"label": 1, "bbox": [1, 2, 3, 4]},
    "nested lists": {"objects": [{"gtBoxes": [[1, 2, 3, 4]]}]},
    "VOC's dicts": {"object": [{"bndbox": dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), "9")}]},
    "a dict of a box": {"bbox": {"x": 1, "y": 2, "w": 30, "h": 20}},
    "bare boxes": np.array([[10, 10, 30, 38]]),
    "boxes and labels": ([[10, 10, 30, 38]], [1]),
    "rows with a class": {"annotations": np.float32([[10, 10, 30, 38, 90]])},
    "yolo rows": np.float32([[3, 0.5, 0.5, 0.2, 0.2]]),
    "bare points": np.float32([[20, 30], [5, 5]]),
    "landmarks": {"face_landmarks": np.linspace(0, 1, 10)},
    "keypoints in fractions": {"boxes": BOXES[:1], "keypoints": np.float32([[[0.5, 0.5, 2]]])},
    "larger image": picture(80, 112),
    "larger planes": np.zeros((3, 60, 84), np.float32),
    "larger Pillow image": Image.new("RGB", (224, 160)),
    "heat maps": np.zeros((17, 10, 14), np.float32),
}
ORDINARY = {
    "scores": np.float32([0.1, 0.2, 0.3, 0.4]),
    "table of scores": np.random.default_rng(0).random((3, 4)),
    "camera": np.float32([[30, 0, 28], [0, 30, 20], [0, 0, 1]]),
    "small numbers": np.arange(8).reshape(2, 4),
    "embedding": np.ones((77, 768), np.float32),
    "names": {"box_labels": np.array([1, 2]), "num_boxes": 2, "size": [40, 56], "points": 7},
}


@pytest.mark.parametrize("name", STRANDED)
def test_a_plain_array_on_the_picture_meets_no_step_that_moves_pixels(name):
    source = Drawn([STRANDED[name]])
    first_batch(source, [T.ColorJitter(0.5)])
    with pytest.raises(rf.SampleError, match="would stay behind"):
        first_batch(source, [FLIP])


@pytest.mark.parametrize("name", ORDINARY)
def test_other_arrays_pass(name):
    source = Drawn([ORDINARY[name]])
    np.testing.assert_equal(first_batch(source, [FLIP]).targets, first_batch(source).targets)


def test_plain_boxes_in_a_built_in_source_are_refused_too():
    images = [encode(picture(40, 56))] * 2
    with pytest.raises(rf.SampleError, match=r"Use rf\.Boxes"):
        first_batch(rf.Images(images, np.float32([[[10, 10, 30, 38]]] * 2)), [FLIP])
    with rf.Loader(rf.Images(images, np.ones((2, 3, 4))), [FLIP], batch_size=2) as loader:
        next(iter(loader))
        assert loader.stats()["planned_in_python"] == 0


def test_plain_boxes_matter_only_if_they_are_delivered_with_no_matrix():
    samples = [{"image": picture(40, 56), "label": 1, "objects": {"bbox": [1, 2, 3, 4]}}]
    assert first_batch(samples, [FLIP], fields=["image", "label"])["label"].tolist() == [1]
    batch = first_batch(samples, [FLIP], fields=["image", "objects", "matrix"])
    assert batch["matrix"][0, 0].tolist() == [-1, 0, 56]
    for field in ("objects", "objects.bbox"):
        with pytest.raises(rf.SampleError, match="under 'bbox'"):
            first_batch(samples, [FLIP], fields=["image", field])
    with pytest.raises(rf.SampleError, match="stay behind"):
        first_batch([(picture(40, 56), STRANDED["bare boxes"])], [FLIP], fields=["image", "target"])


def test_a_callable_may_shrink_the_image_of_a_pair_but_not_of_plain_boxes():
    def halve(image):
        return image[::2, ::2]

    assert first_batch(Drawn([picture(40, 56)]), [halve]).images.shape == (1, 3, 20, 28)
    with pytest.raises(rf.SampleError, match=r"Use T\.Map"):
        first_batch(Drawn([STRANDED["named boxes"]]), [halve])


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["named boxes", "bare points", "larger image"])
def test_other_libraries_may_not_leave_plain_arrays_behind(name, library):
    from torchvision import transforms
    from torchvision.transforms import v2

    source = Drawn([STRANDED[name]])
    for step in (library.Compose([library.InvertImg(p=1)]), v2.JPEG(50), v2.Lambda(lambda x: x)):
        np.testing.assert_equal(first_batch(source, [step]).targets, first_batch(source).targets)
    for step in (
        library.Compose([library.HorizontalFlip(p=1)]),
        v2.Resize(20, transforms.InterpolationMode.LANCZOS),
        T.RandomApply([v2.RandomHorizontalFlip(1)], p=1),
    ):
        with pytest.raises(rf.SampleError, match="would stay behind"):
            first_batch(source, [step])
    with pytest.raises(rf.SampleError, match="without its boxes"):
        first_batch(source, [transforms.ElasticTransform()])


@pytest.mark.frameworks
def test_albumentations_moves_the_keypoints_that_it_is_told_of(library):
    moves = [library.CenterCrop(20, 20), library.HorizontalFlip(p=1)]
    pipeline = library.Compose(moves, keypoint_params=library.KeypointParams("xy", ["parts"]))
    given = {"keypoints": np.float32([[2, 2], [24, 16]]), "parts": ["ear", "nose"]}
    expected = pipeline(image=picture(40, 56), **given)
    (target,) = first_batch(Drawn([given]), [pipeline], collate=list)[0][1:]
    np.testing.assert_array_equal(target["keypoints"], expected["keypoints"])
    assert target["parts"] == expected["parts"] == ["nose"]
    bare = first_batch(Drawn([given["keypoints"]]), [pipeline]).targets
    np.testing.assert_array_equal(bare, [expected["keypoints"]])

    source = Drawn([{"boxes": rf.Boxes(XYXY, [0, 1, 2]), "keypoints": POINTS}])
    (target,) = first_batch(source, [pipeline], collate="torchvision").targets
    assert target["keypoints"].tolist() == [[[13, 6, 2], [0, 0, 0]], [[16, 3, 2], [0, 0, 0]]]
    with pytest.raises(rf.SampleError, match="keypoints.*stay behind"):
        first_batch(source, [library.Compose(moves)])
