"""`COCODetectionMetric`, on predictions whose scores can be worked out by hand."""

import json

import numpy as np
import pytest

import recfeed as rf
from recfeed.compat import gluoncv as gcv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv.utils.metrics.coco_detection import COCODetectionMetric

pytest.importorskip("pycocotools", reason="needs pycocotools")

NOTHING, DOG, CAT = [-1] * 5, [10, 20, 29, 39, 0], [4, 2, 43, 11, 1]


class Pets(gcv.data.COCODetection):
    CLASSES = ("dog", "cat", "owl")


@pytest.fixture
def root(tmp_path):
    """Image 2 is empty, 5 has the dog and 9 the cat. The categories' ids are not in order."""
    images = [{"id": n, "coco_url": f"val/{n}.jpg", "width": 100, "height": 50} for n in (9, 2, 5)]
    categories = [{"id": n, "name": name} for n, name in zip((7, 3, 4), Pets.CLASSES, strict=True)]
    boxes = [
        {"id": n, "image_id": n, "category_id": kind, "bbox": box, "area": 400, "iscrowd": 0}
        for n, kind, box in [(5, 7, [10, 20, 20, 20]), (9, 3, [4, 2, 40, 10])]
    ]
    (tmp_path / "annotations").mkdir()
    content = {"images": images, "categories": categories, "annotations": boxes}
    (tmp_path / "annotations/v.json").write_text(json.dumps(content))
    return tmp_path


def metric_of(root, skip_empty=False, **options):
    return COCODetectionMetric(Pets(root, "v", skip_empty=skip_empty), root / "found", **options)


def update(metric, *rows, score=0.9):
    """One row for each image."""
    batch = np.array(rows, float)[:, None]
    fields = batch[..., :4], batch[..., 4:], np.full_like(batch[..., 4:], score)
    metric.update(*([mx.nd.array(field)] for field in fields), None, None, [None])


def test_each_class_gets_its_own_score(root, capsys):
    metric = metric_of(root, use_time=False)
    capsys.readouterr()
    update(metric, NOTHING, DOG)
    update(metric, [4, 2, 32, 11, 1])  # an IoU of 0.725 passes five of the ten thresholds
    names, values = metric.get()
    assert names[1:4] == ["dog", "cat", "owl"]
    assert values[1:] == ["100.0", "50.0", "nan", "75.0"]
    assert values[0].splitlines()[0].endswith("= 0.750")
    assert metric.get_name_value() == list(zip(names, values, strict=True))
    assert capsys.readouterr().out == ""
    saved = json.loads((root / "found.json").read_text())[0]
    assert (saved["image_id"], saved["category_id"], saved["bbox"]) == (5, 7, [10, 20, 20, 20])


def test_predictions_stay_with_their_images_when_empty_ones_are_skipped(root):
    metric = metric_of(root, skip_empty=True, cleanup=True)
    update(metric, DOG, CAT)
    assert metric.get()[1][-1] == "100.0"
    assert not list(root.glob("found*"))


@pytest.mark.parametrize(
    ("post_affine", "moved"),
    [
        (None, lambda row: np.multiply(row, (2, 6, 2, 6, 1))),
        (
            lambda *sides: [[1, 0, sides[0] - sides[2]], [0, 1, sides[1] - sides[3]]],
            lambda row: np.add(row, (100, 250, 100, 250, 0)),
        ),
    ],
)
def test_boxes_are_taken_back_to_the_photo(post_affine, moved, root):
    metric = metric_of(root, data_shape=(300, 200), post_affine=post_affine)
    update(metric, NOTHING, moved(DOG), moved(CAT))
    assert metric.get()[1][-1] == "100.0"


def test_too_many_images_are_refused_and_too_few_are_missed(root):
    metric = metric_of(root)
    update(metric, NOTHING, DOG, CAT, score=0.01)
    assert metric.get()[1][-1] == "0.0"
    with pytest.raises(rf.ConfigError, match="reset"):
        update(metric, DOG)
    metric.reset()
    update(metric, NOTHING, DOG)
    with pytest.warns(rf.DataWarning, match="2 of the 3 images"):
        assert metric.get()[1][-1] == "50.0"


def test_bad_arguments_are_refused_before_any_training(root):
    dataset = Pets(root, "v")
    with pytest.raises(rf.ConfigError, match="save_prefix"):
        COCODetectionMetric(dataset, root / "absent/found")
    with pytest.raises(rf.ConfigError, match="before any transform"):
        COCODetectionMetric(dataset.take(1), root / "found")
    with pytest.raises(rf.ConfigError, match="data_shape"):
        metric_of(root, data_shape=512)
