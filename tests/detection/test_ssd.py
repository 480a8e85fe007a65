"""`rf.detection`, against GluonCV's results and plain NumPy."""

import math
import pickle

import numpy as np
import pytest
from support import encode, picture
from support import ssd_reference as ref

import recfeed as rf
from recfeed import transforms as T
from recfeed.detection import SSDTargets, VOCMeanAP, decode_ssd, nms, ssd_anchors

SMALL = ssd_anchors((8, 16, 32), 40, 56)


class Boxed(rf.Source):
    def __init__(self, targets, size=(40, 56)):
        self.given, self.image = targets, encode(picture(*size))

    def __len__(self):
        return len(self.given)

    def read(self, index):
        return self.image, self.given[index]


class Untranslated:
    def __init__(self, values):
        self.values = np.asarray(values)

    def asnumpy(self):
        return self.values


def targets_of(boxes, anchors, size=(40, 56), **options):
    steps = [SSDTargets(anchors, **options)]
    return next(
        iter(rf.Loader(Boxed(boxes, size), steps, batch_size=len(boxes), workers=0))
    ).targets


@pytest.mark.parametrize("name", ref.MODELS)
def test_anchors_and_targets_are_gluoncvs(name):
    model = ref.MODELS[name]
    anchors = ssd_anchors(model["model"], model["height"], model["width"])
    cases = [ref.golden_targets(name, case) for case in model["cases"]]
    assert anchors.dtype == np.float32
    np.testing.assert_array_equal(anchors, cases[0][0])
    truths = [truth[truth[:, 4] >= 0] for _, truth, _, _ in cases]
    boxes = [rf.Boxes(t[:, :4], t[:, 4]) for t in truths]
    classes, offsets = targets_of(boxes, anchors, (model["height"], model["width"]))
    assert (classes.dtype, offsets.dtype) == (np.int64, np.float32)
    np.testing.assert_array_equal(classes, [case[2] for case in cases])
    np.testing.assert_allclose(offsets, [case[3] for case in cases], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "side", "count", "second_size"),
    [
        ("ssd_300_vgg16_atrous_coco", 300, 8732, math.sqrt(21 * 45)),
        ("ssd_512_vgg16_atrous_coco", 512, 24564, math.sqrt(51.2 * 76.8)),
        ("ssd_512_resnet50_v1_coco", 512, 6132, math.sqrt(51.2 * 133.12)),
        ("ssd_512_resnet50_v1_custom", 600, 8744, math.sqrt(51.2 * 102.4)),
        ("ssd_512_resnet18_v1_voc", 512, 6132, math.sqrt(51.2 * 102.4)),
        ("ssd_512_resnet101_v2_voc", 512, 6132, math.sqrt(51.2 * 102.4)),
        ("ssd_512_mobilenet1.0_voc", 512, 6132, math.sqrt(51.2 * 102.4)),
        ("ssd_512_mobilenet1_0_voc", 512, 6132, math.sqrt(51.2 * 102.4)),
    ],
)
def test_the_other_models(model, side, count, second_size):
    anchors = ssd_anchors(model, side, side)
    assert (anchors.shape, anchors[1, 2]) == ((count, 4), pytest.approx(second_size))


def test_anchors_for_a_backbone_of_ones_own():
    anchors = ssd_anchors((8, 16), 16, 30, sizes=(4, 9, 16), ratios=[[1, 4], []])
    assert anchors.shape == (2 * 4 * 3 + 1 * 2 * 2, 4)
    assert anchors[:4].tolist() == [[4, 4, 4, 4], [4, 4, 6, 6], [4, 4, 8, 2], [12, 4, 4, 4]]
    assert anchors[12].tolist() == [4, 12, 4, 4]
    assert anchors[-2:].tolist() == [[24, 8, 9, 9], [24, 8, 12, 12]]
    assert len(ssd_anchors([8, 16], 16, 30, maps=[(1, 3), (1, 1)])) == 4 * 4
    assert ssd_anchors([10], 200, 300)[0].tolist() == [5, 5, 20, 20]


@pytest.mark.parametrize("seed", range(6))
def test_matching_follows_the_rules_in_a_crowd(seed):
    rng = np.random.default_rng(seed)
    boxes = ref.random_boxes(rng, [1, 5, 40, 150, 150, 300][seed], 40, 56).round(seed % 2)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
    if seed > 3:  # they all want the same anchors, and there are too few
        boxes[5:] = boxes[4]
    threshold = 0.3 + seed / 10
    classes, _ = targets_of([rf.Boxes(boxes, range(len(boxes)))], SMALL, iou_threshold=threshold)
    np.testing.assert_array_equal(classes[0] - 1, ref.matches(SMALL, boxes, threshold))


def test_swapped_corners_are_matched_as_sorted_ones():
    boxes = [rf.Boxes([box], [1]) for box in ([10, 12, 30, 34], [30, 34, 10, 12])]
    for field in targets_of(boxes, SMALL):
        assert field[0].any()
        np.testing.assert_array_equal(field[0], field[1])


def test_a_box_that_meets_no_anchor_gets_none_and_no_boxes_are_fine():
    real = [10, 10, 30, 30]
    odd = [[5, 5, 5, 20], [900, 900, 950, 950], [-1e30, -1e30, 1e30, 1e30]]
    boxes = [rf.Boxes([real], [1]), *(rf.Boxes([box, real], [0, 1]) for box in odd)]
    boxes += [rf.Boxes([[0, 0, 50, 40], real], [0, 1], crowd=[True, False]), rf.Boxes([], [])]
    for field in targets_of(boxes, SMALL):
        assert field[0].any()
        assert (field[:-1] == field[0]).all()
        assert not field[-1].any()


@pytest.mark.parametrize("options", [{"workers": 2}, {"workers": 1, "isolation": "fork"}])
def test_targets_follow_the_steps_and_decode_back_to_the_boxes(options):
    rng = np.random.default_rng(0)
    source = Boxed([rf.Boxes(ref.random_boxes(rng, 3, 40, 56), range(3)) for _ in range(7)])
    anchors, stds = ssd_anchors((8, 16), 64, 48), (0.2, 0.1, 0.3, 0.4)
    steps = [T.RandomHorizontalFlip(), T.Resize((64, 48)), T.Normalize([0.5], [0.5])]
    encoder = pickle.loads(pickle.dumps(SSDTargets(Untranslated(anchors[None]), stds=stds)))
    options = {"batch_size": 4, "last_batch": "pad", **options}
    plain, metric = rf.Loader(source, steps, **options), VOCMeanAP(iou_threshold=0.999)
    with plain, rf.Loader(source, [*steps, encoder], **options) as encoded:
        for (_, boxes), (_, (classes, offsets)) in zip(plain, encoded, strict=True):
            found = decode_ssd(20 * np.eye(4)[classes], offsets, anchors, stds=stds)
            assert [len(own.labels) for own in found] == [3 * bool(own) for own in boxes]
            metric.update(found, boxes)
    assert metric.compute() == 1


def test_a_target_that_is_not_boxes_names_its_sample():
    with pytest.raises(rf.SampleError, match="sample 1.*needs rf.Boxes.*int"):
        targets_of([rf.Boxes([], []), 3], SMALL)


@pytest.mark.parametrize("with_labels", [False, True])
def test_nms_keeps_what_the_plain_loop_keeps(with_labels):
    rng = np.random.default_rng(0)
    boxes = ref.random_boxes(rng, 300, 100, 100).astype(np.float32)
    scores, labels = rng.integers(50, size=300), rng.integers(3, size=300) * with_labels
    table, kept = ref.ious(boxes, boxes) * (labels[:, None] == labels), []
    for row in sorted(range(300), key=lambda row: -scores[row]):
        kept += [row] * (not (table[row, kept] > 0.3).any())
    got = nms(Untranslated(boxes), scores, 0.3, labels=labels if with_labels else None)
    assert got.tolist() == kept
    assert nms([], []).shape == (0,)


def test_decoding_ranks_limits_and_clips():
    anchors = np.array([[10, 10, 8, 8], [11, 10, 8, 8], [50, 20, 8, 4]])
    logits = np.log([[[0.1, 0.6, 0.3], [0.295, 0.7, 0.005], [0.5, 0.1, 0.4]]])
    offsets = np.array([[[0, 0, 0, 0], [0, 0, 0, 0], [5, -5, 5 * math.log(2), 0]]])
    ((xyxy, labels, scores),) = decode_ssd(logits, offsets, anchors)
    assert (labels.tolist(), scores) == ([0, 1, 1, 0], pytest.approx([0.7, 0.4, 0.3, 0.1]))
    np.testing.assert_allclose(xyxy[:2], [[7, 6, 15, 14], [46, 16, 62, 20]], atol=1e-4)
    assert decode_ssd(logits, offsets, anchors, clip_to=(18, 60))[0].xyxy[1, 2:].tolist() == [
        60,
        18,
    ]
    for option in ({"max_candidates": 3}, {"max_detections": 2}, {"score_threshold": 0.35}):
        assert decode_ssd(logits, offsets, anchors, **option)[0].labels.tolist() == [0, 1]
    assert len(decode_ssd(logits, offsets, anchors, iou_threshold=0.9)[0].labels) == 5
    assert np.isfinite(decode_ssd(logits, offsets + 1e4, anchors)[0].xyxy).all()


@pytest.mark.parametrize("kind", ["voc", "voc07"])
@pytest.mark.parametrize("name", ref.MAP_CASES)
def test_mean_ap_is_gluoncvs(name, kind):
    case = ref.MAP_CASES[name]
    metric = VOCMeanAP(case["class_names"], iou_threshold=case["iou_thresh"], voc07=kind == "voc07")
    for image in case["images"]:
        found = [image[f"pred_{field}"] for field in ("bboxes", "labels", "scores")]
        truth = rf.Boxes(
            image["gt_bboxes"], image["gt_labels"], np.equal(image["gt_difficults"], 1)
        )
        metric.update([found], [truth])
    got = [*metric.per_class().values(), metric.compute()]
    np.testing.assert_allclose(got, np.array(case[kind], float), atol=1e-12)
    metric.reset()
    assert math.isnan(metric.compute())


@pytest.mark.parametrize("collate", ["stack", "pad", "torchvision"])
@pytest.mark.frameworks
def test_torch_tensors_go_in_everywhere(collate):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    boxes = [rf.Boxes([[8, 8, 24, 24], [30, 4, 50, 36]], [0, 1]), rf.Boxes([[2, 2, 30, 30]], [1])]
    options = {"batch_size": 2, "workers": 0, "output": "torch"}
    steps = [SSDTargets(torch.from_numpy(SMALL))]
    ((_, (classes, offsets)),) = rf.Loader(Boxed(boxes), steps, **options)
    logits = (20 * torch.eye(3)[classes]).bfloat16().requires_grad_()
    found = decode_ssd(logits, offsets, torch.from_numpy(SMALL))
    found[1] = found[1]._replace(xyxy=found[1].xyxy + 20, scores=found[1].scores / 2)
    if collate == "torchvision":
        found = [{"boxes": x, "labels": torch.tensor(n + 1), "scores": s} for x, n, s in found]
    metric = VOCMeanAP(["a", "b"])
    metric.update(found, next(iter(rf.Loader(Boxed(boxes), collate=collate, **options))).targets)
    assert metric.per_class() == {"a": 1, "b": 0.5}


ONE = rf.Boxes([[0, 0, 9, 9]], [0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ssd_anchors("ssd_512_resnet50_voc", 512, 512), "Did you mean"),
        (lambda: ssd_anchors("ssd_300_vgg16_atrous_voc", 256, 300), "at least 257"),
        (lambda: ssd_anchors(object(), 64, 64), "strides"),
        (lambda: ssd_anchors([8, 16], 64, 64, sizes=[10, 20]), "3 values"),
        (lambda: ssd_anchors([8, 0], 64, 64), "model=0"),
        (lambda: ssd_anchors([1], 10**6, 10**6), "limit"),
        (lambda: SSDTargets(SMALL[:, :3]), r"not \(A, 4\)"),
        (lambda: SSDTargets(SMALL * 0), "no size"),
        (lambda: SSDTargets(SMALL, iou_thresh=0.4), "iou_threshold"),
        (lambda: SSDTargets(SMALL, stds=(1, 1, 0, 1)), "stds"),
        (lambda: decode_ssd(np.zeros((1, 5, 3)), np.zeros((1, 5, 4)), SMALL), "anchors need"),
        (lambda: decode_ssd([[[0, np.nan]]], np.zeros((1, 1, 4)), SMALL[:1]), "diverged"),
        (lambda: nms(ONE.xyxy, [1, 2]), "one value for each"),
        (lambda: VOCMeanAP().update([], [ONE]), "0 images"),
        (lambda: VOCMeanAP().update([(ONE.xyxy, [0.9], [0])], [ONE]), "changed places"),
        (lambda: VOCMeanAP(["a"]).update([(ONE.xyxy, [1], [1])], [ONE]), "count from 0"),
        (lambda: VOCMeanAP().update([(ONE.xyxy, [0], [1])], [np.zeros(4)]), "no SSDTargets"),
    ],
)
def test_what_cannot_be_honoured_is_refused(call, words):
    with pytest.raises(rf.ConfigError, match=words):
        call()
