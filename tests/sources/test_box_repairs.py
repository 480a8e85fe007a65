"""Annotations of a resized copy, and swapped corners, in each source of boxes."""

import io

import numpy as np
import pytest
from support import box_sets
from support.box_sets import HEIGHT, PATCH, PHOTO, WIDTH, patch_in, photo, put, upright

import recfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::recfeed.DataWarning")


def annotated(root, form, image, box, size, **options):
    """A source of one image, whose annotation has this box and this (width, height)."""
    start, end = np.reshape(box, (2, 2)).astype(float)
    path = root = root / form
    if form == "voc":
        put(root / "1.xml", box_sets.xml(("cat", *np.add(box, 1)), size=size))
    elif form == "coco":
        content = box_sets.instances((1, 3, [*start, *end - start]), images=[1], size=size)
        path = box_sets.coco(root, content)
    elif form == "yolo":
        put(
            root / "1.txt", "0 {} {} {} {}".format(*(start + end) / 2 / size, *(end - start) / size)
        )
    else:
        options["normalized"] = form == "lst"
        corners = np.divide(box, size * 2 if form == "lst" else 1)
        path = put(root / "a.lst", "\t".join(map(str, [0, 4, 5, *size, 0, *corners, "1.jpg"])))
    put(root / "1.jpg", image)
    return rf.open(path, **options)


def assert_on_patch(source):
    image, boxes = source[0]
    np.testing.assert_allclose(boxes.xyxy, [patch_in(image)], atol=1e-3)
    (batch,) = rf.Loader(source, batch_size=1, workers=0)
    assert batch.targets[0] == boxes == source.targets[0]
    return image


@pytest.mark.parametrize("form", ["voc", "coco", "lst in pixels"])
@pytest.mark.parametrize("size", [(96, 64), (24, 16), (1000, 667)])
def test_an_annotation_of_a_resized_copy_is_scaled(tmp_path, form, size):
    box = np.multiply(PATCH, size * 2) / ((WIDTH, HEIGHT) * 2)
    assert_on_patch(annotated(tmp_path, form, PHOTO, box.tolist(), size))


@pytest.mark.parametrize("form", ["voc", "coco"])
def test_a_larger_copy_tells_by_its_proportions_which_way_up_it_is(tmp_path, form):
    image = photo(6)
    for shown in (upright(io.BytesIO(image)), upright(io.BytesIO(PHOTO))):
        box, size = [2 * n for n in patch_in(shown)], tuple(2 * n for n in shown.shape[1::-1])
        assert assert_on_patch(annotated(tmp_path, form, image, box, size)).shape == shown.shape


@pytest.mark.parametrize("form", ["voc", "coco"])
def test_other_proportions_are_judged_by_where_the_boxes_fit(tmp_path, form):
    for box, size in [([80, 60, 240, 180], (480, 480)), (PATCH, (HEIGHT, WIDTH))]:
        with pytest.raises(rf.SampleError, match="other proportions"):  # cropped, or turned
            annotated(tmp_path, form, PHOTO, box, size)[0]
    assert_on_patch(annotated(tmp_path, form, PHOTO, PATCH, (12, 8)))  # too small for its box
    with pytest.raises(rf.SampleError, match="96 wide by 32 high.* 48 by 32.*scale_boxes=True"):
        annotated(tmp_path, form, PHOTO, PATCH, (96, 32))[0]
    assert_on_patch(annotated(tmp_path, form, PHOTO, PATCH, (96, 32), scale_boxes=False))
    assert_on_patch(annotated(tmp_path, form, PHOTO, [16, 4, 48, 12], (96, 32), scale_boxes=True))
    with pytest.raises(rf.ConfigError, match="scale_boxes"):
        annotated(tmp_path, form, PHOTO, PATCH, (96, 32), scale_boxes="yes")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["voc", "coco", "yolo", "lst", "lst in pixels", "images"])
@pytest.mark.parametrize("order", [(2, 3, 0, 1), (2, 1, 0, 3), (0, 3, 2, 1)])
def test_swapped_corners_are_sorted(tmp_path, form, order):
    box = [PATCH[edge] for edge in order]
    if form == "images":
        assert_on_patch(rf.Images([PHOTO], [rf.Boxes([box], [0])]))
    else:
        assert_on_patch(annotated(tmp_path, form, PHOTO, box, (WIDTH, HEIGHT)))
