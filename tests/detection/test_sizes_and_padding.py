"""Anchors know their size, and the metric knows what each way of collating has done."""

import copy
import pickle

import numpy as np
import pytest
from support.spatial_targets import BOXES, Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T
from recfeed.compat import mxnet as mx
from recfeed.detection import SSDTargets, VOCMeanAP, ssd_anchors

ANCHORS = ssd_anchors([8, 16], 60, 96)


def encoded(anchors, size, **options):
    return first_batch(Drawn([BOXES]), [T.Resize(size), SSDTargets(anchors)], **options)


@pytest.mark.parametrize(
    "anchors",
    [
        ANCHORS,
        ANCHORS[None],
        ANCHORS.copy(),
        copy.deepcopy(ANCHORS),
        pickle.loads(pickle.dumps(ANCHORS)),
    ],
)
def test_anchors_carry_their_exact_size(anchors):
    assert encoded(anchors, (60, 96)).targets[0].any()
    with pytest.raises(rf.ConfigError, match="made for images of 60 x 96 .* are 61 x 96"):
        encoded(anchors, (61, 96))


@pytest.mark.parametrize(
    "options",
    [
        *({"collate": collate} for collate in ("pad", "list", list)),
        {"layout": "NHWC"},
        {"workers": 1, "isolation": "process"},
    ],
    ids=str,
)
def test_the_size_is_checked_for_every_kind_of_batch(options):
    encoded(ANCHORS, (60, 96), **options)
    with pytest.raises(rf.ConfigError, match="are 96 x 60"):
        encoded(ANCHORS, (96, 60), **options)


def test_bare_values_show_their_size_to_one_cell():
    for anchors, (height, width) in [(ANCHORS.tolist(), (60, 96)), (ANCHORS * 2, (120, 192))]:
        encoded(anchors, (height, width))
        for size in ((width, height), (height, width + 16), (height // 2, width // 2)):
            with pytest.raises(rf.ConfigError, match="images of about"):
                encoded(anchors, size)
    assert type(ANCHORS * 2) is np.ndarray
    encoded([[20, 12, 30, 20], [40, 24, 20, 28]], (40, 56))  # these show no size


@pytest.mark.frameworks
def test_anchors_as_a_tensor_are_checked_too(torch):
    anchors = torch.from_numpy(ssd_anchors("ssd_300_vgg16_atrous_voc", 300, 300))
    encoded(anchors, (300, 300))
    with pytest.raises(rf.ConfigError, match="are 512 x 512"):
        encoded(anchors, (512, 512))


XYXY = [[2, 2, 12, 12], [20, 2, 30, 12], [2, 20, 30, 38], [40, 5, 40, 30]]
FOUR = rf.Boxes(XYXY, [0] * 4, difficult=[0, 1, 0, 0], crowd=[0, 0, 1, 0])
FALSE_ALARM = [[44, 30, 54, 38]], [0], [1.0]


def score(truths, found, **options):
    """`found` has the predictions for each sample. The model sees things in padding too."""
    metric = VOCMeanAP()
    with rf.Loader(Drawn(truths), batch_size=2, last_batch="pad", **options) as loader:
        for batch in loader:
            rows = batch.indices.tolist()
            metric.update([found[i] if i >= 0 else FALSE_ALARM for i in rows], batch.targets)
    return metric.compute()


@pytest.mark.parametrize("collate", ["stack", "list", "pad", "torchvision"])
@pytest.mark.parametrize(
    "output",
    ["numpy", *(pytest.param(name, marks=pytest.mark.frameworks) for name in ("torch", "jax"))],
)
def test_a_perfect_model_scores_one(collate, output):
    options = {"collate": collate, "output": output, "workers": 0}
    truths, nothing = [FOUR, FOUR, rf.Boxes([], [])], ([], [], [])
    for boxes in (FOUR, FOUR[[0, 3]]):
        found = boxes.xyxy, boxes.labels, np.linspace(0.5, 0.9, len(boxes))
        assert score(truths, [found, found, nothing], **options) == 1
    # An image with no objects is no padding.
    assert score(truths, [found, found, FALSE_ALARM], **options) < 0.9


def test_padding_is_still_known_after_a_worker_process():
    found = FOUR.xyxy, FOUR.labels, [0.9] * 4
    assert score([FOUR], [found], workers=1) == 1


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        mx.nd.array,
        pytest.param(lambda batch: list(map(np.array, batch)), id="listed"),
        pytest.param(lambda batch: [mx.nd.array([rows]) for rows in batch], id="appended"),
    ],
)
def test_gluoncvs_padded_labels_are_targets(form):
    found, missed, padding = [2, 2, 12, 12, 0], [20, 2, 30, 12, 0], [-1] * 5
    predictions = [([found[:4]], [0], [0.9]), ([], [], [])]

    def scored(labels):
        metric = VOCMeanAP(["cat"])
        metric.update(predictions, form(labels))
        return metric.compute()

    assert scored([[found, padding], [padding, padding]]) == 1
    assert scored([[found, missed], [padding, padding]]) == 0.5
    assert scored([[[*found, 0], [*missed, 1]], [[-1] * 6] * 2]) == 1  # a difficult one
    with pytest.raises(rf.ConfigError, match=r"shape \(1, 4\)"):
        scored([[found[:4]]] * 2)
