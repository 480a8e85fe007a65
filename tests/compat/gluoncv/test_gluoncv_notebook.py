"""Fine-tuning code that killed MXNet's Jupyter kernel, unchanged but for its anchors."""

import pytest
from support import outside
from support.jupyter import Kernel
from support.ssd_reference import write_patches

pytestmark = pytest.mark.frameworks

IMPORTS = """
import numpy as np
import recfeed as rf, recfeed.compat
recfeed.compat.install(force=True)

import gluoncv as gcv
from mxnet import gluon
from gluoncv.data.batchify import Tuple, Stack, Pad
from gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform, SSDDefaultValTransform
from gluoncv.utils.metrics.voc_detection import VOC07MApMetric

anchors = rf.detection.ssd_anchors("ssd_512_resnet50_v1_custom", 600, 600)
"""
TRAINING = """
dataset = gcv.data.RecordFileDetection({path!r})
train_data = gluon.data.DataLoader(
    dataset.transform(SSDDefaultTrainTransform(600, 600, anchors)), 4, True,
    batchify_fn=Tuple(Stack(), Stack(), Stack()), last_batch="rollover", num_workers={workers})
shapes = []
for epoch in range(2):
    for batch in train_data:
        shapes.append(tuple(field.shape for field in batch))
        assert all(np.isfinite(field.asnumpy()).all() for field in batch)
        assert (batch[1].asnumpy().max(axis=1) > 0).all()
"""
# In place of a network stand the targets, which decode to the boxes. It misses one class.
VALIDATION = """
val_data = gluon.data.DataLoader(
    dataset.transform(SSDDefaultValTransform(600, 600)), 4, False,
    batchify_fn=Tuple(Stack(), Pad(pad_val=-1)), last_batch="keep", num_workers=2)
generator = gcv.model_zoo.ssd.target.SSDTargetGenerator(negative_mining_ratio=-1)
metric = VOC07MApMetric(iou_thresh=0.5, class_names=["red", "green", "blue"])
for images, label in val_data:
    gt_ids = label.slice_axis(axis=-1, begin=4, end=5)
    gt_bboxes = label.slice_axis(axis=-1, begin=0, end=4)
    classes, offsets, _ = generator(anchors, None, gt_bboxes, gt_ids)
    found = rf.detection.decode_ssd(20 * np.eye(4)[classes.astype(int) % 3], offsets, anchors)
    bboxes, ids, scores = Tuple([Pad(pad_val=-1)] * 3)(found)
    metric.update([bboxes.clip(0, images.shape[2])], [ids], [scores], [gt_bboxes], [gt_ids], [None])
"""
SHAPES = "((4, 3, 600, 600), (4, 8744), (4, 8744, 4))"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("notebook"))
    try:
        write_patches(kernel.folder / "train.rec", 10)
        kernel.run(IMPORTS)
        yield kernel
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("data", "batches"), [("drawn", 5), ("real", 6)])
def test_training_batches(kernel, data, batches, workers):
    path = "train.rec" if data == "drawn" else str(outside("real/rec_boxes") / "train.rec")
    cell = TRAINING.format(path=path, workers=workers)
    assert kernel.run(cell, "(len(shapes), *set(shapes))") == f"({batches}, {SHAPES})"


def test_training_with_workers_and_then_validation(kernel):
    kernel.run(TRAINING.format(path="train.rec", workers=2))
    values = kernel.run(VALIDATION, "[round(value, 3) for value in metric.get()[1]]")
    assert values == "[1.0, 1.0, 0.0, 0.667]"
