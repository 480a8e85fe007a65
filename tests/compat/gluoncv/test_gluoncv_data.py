"""GluonCV's datasets, batching, targets and metrics."""

import json
import math
import pickle
import shutil

import numpy as np
import pytest
from support import DATA, GOLDEN, decode, jpegs, outside
from support import ssd_reference as ref

import recfeed as rf
from recfeed.compat import gluoncv as gcv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv.data.batchify import Append, Pad, Stack, Tuple
from recfeed.compat.gluoncv.model_zoo.ssd.target import SSDTargetGenerator
from recfeed.compat.gluoncv.utils.metrics.voc_detection import VOC07MApMetric, VOCMApMetric

DET = GOLDEN / "det"
EXPECTED = dict(np.load(DET / "expected.npz"))


def assert_same(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("stem", ["basic", "extra", "pixel"])
def test_records_and_lists_give_gluoncvs_labels(stem):
    records = gcv.data.RecordFileDetection(DET / f"{stem}.rec", coord_normalized=stem != "pixel")
    listed = gcv.data.LstDetection(DET / f"{stem}.lst", DET / "images", 1, stem != "pixel")
    for kind, dataset in (("rec", records), ("lst", listed)):
        assert len(dataset) == 5
        for i, (image, label) in enumerate(pickle.loads(pickle.dumps(dataset))):
            assert_same(image.asnumpy(), decode((DET / f"images/{i}.png").read_bytes()))
            assert_same(label, EXPECTED[f"{stem}.{kind}.{i}"])
        dataset[0][1][:] = 0
        assert dataset[0][1].any()
    assert_same(Pad(pad_val=-1)([label for _, label in records]), EXPECTED[f"{stem}.pad"])


def test_boxes_in_pixels_are_not_taken_for_fractions():
    listed = gcv.data.LstDetection(DET / "pixel.lst", DET / "images")
    for dataset in (gcv.data.RecordFileDetection(DET / "pixel.rec"), listed):
        with pytest.raises(rf.SampleError, match="pass coord_normalized=False"):
            dataset[0]


@pytest.mark.parametrize(
    ("label", "words"),
    [
        (3, "--pack-label"),
        ([2, 4, 0, 1, 1, 1], "5 or more"),
        ([2, 5, 0, 1, 1, 1], "whole objects"),
        ([90, 5, 0, 0, 0, 1, 1], "length of the header"),
        ([2, 5, 0, 0, math.nan, 1, 1], "NaN"),
    ],
)
def test_a_bad_label_is_a_value_error_that_names_its_record(label, words, tmp_path):
    path = ref.write_labelled(tmp_path / "a.rec", jpegs(3), [[2, 6], [2, 5, *[-1] * 5], label])
    dataset = gcv.data.RecordFileDetection(path)
    assert dataset[0][1].shape == (0, 6)
    assert dataset[1][1].tolist() == [[-56, -40, -56, -40, -1]]
    fused = dataset.transform(gcv.data.transforms.presets.ssd.SSDDefaultValTransform(8, 8))
    for read in (lambda: dataset[2], lambda: list(mx.gluon.data.DataLoader(fused, 1))):
        with pytest.raises(ValueError, match=f"a.rec, sample 2.*{words}") as caught:
            read()
        assert isinstance(caught.value, rf.SampleError)


@pytest.mark.parametrize("preload", [True, False])
def test_voc_gives_gluoncvs_labels(preload):
    with pytest.warns(rf.DataWarning, match="1 box: .*xml, line") as heard:
        samples = list(
            gcv.data.VOCDetection(DET / "voc", [(2007, "trainval")], None, None, preload)
        )
    assert (len(heard), len(samples)) == (1, 3)
    names = (DET / "voc/VOC2007/ImageSets/Main/trainval.txt").read_text().split()
    for i, (image, label) in enumerate(samples):
        assert_same(label, EXPECTED[f"voc.{i}"])
        assert_same(image, decode((DET / f"voc/VOC2007/JPEGImages/{names[i]}.jpg").read_bytes()))


def test_a_voc_set_of_ones_own(tmp_path):
    class Cells(gcv.data.VOCDetection):
        CLASSES = ("RBC", "wbc")

    shutil.copytree(DET / "voc/VOC2007", tmp_path / "cells")
    box = "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>9</xmax><ymax>8</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in (" rbc", "x", "WBC"))
    xml = tmp_path / "cells/Annotations/000007.xml"
    (tmp_path / "cells/ImageSets/Main/trainval.txt").write_text("000007\r\n\n000008")
    xml.write_text(f"<annotation>{objects}</annotation>")
    cells = Cells(tmp_path, [("cells", "trainval")], lambda _, y: y, {"RBC": 5, "wbc": 1})
    assert cells[0].tolist() == [[1, 2, 8, 7, 5, 0], [1, 2, 8, 7, 1, 0]]
    assert (cells[1].shape, cells.num_class, str(cells)) == ((0, 6), 2, "Cells(cellstrainval)")
    xml.write_text("<annotation><object>")
    with pytest.raises(rf.FormatError, match="000007.xml, line 1"):
        Cells(tmp_path, [("cells", "trainval")])
    with pytest.raises(rf.SampleError, match="000007.xml, line 1"):
        Cells(tmp_path, [("cells", "trainval")], preload_label=False)[0]
    for root, words in ((tmp_path / "none", "not a folder"), (tmp_path, "trainval.txt")):
        with pytest.raises(OSError, match=words):
            Cells(root)


def test_a_subclass_may_load_its_own_labels():
    class Own(gcv.data.VOCDetection):
        def _load_label(self, idx):
            return [[[1, 2, 8, 9, 0]], np.array([]), [[1, 2, 3]]][idx]

    train = gcv.data.transforms.presets.ssd.SSDDefaultTrainTransform(8, 8)
    dataset = Own(DET / "voc", [(2007, "trainval")], train)
    batches = iter(mx.gluon.data.DataLoader(dataset, 2, batchify_fn=Tuple(Stack(), Pad(0, -1))))
    assert next(batches)[1][:, :, 4].tolist() == [[0], [-1]]
    with pytest.raises(rf.SampleError, match=r"sample 2: its label has shape \(1, 3\)"):
        next(batches)


class Pets(gcv.data.COCODetection):
    CLASSES = ("dog", "cat")


def write_coco(root, annotations):
    shutil.copytree(DATA / "awkward/13_coco", root / "val")
    images = [
        {"id": number, "coco_url": f"http://x/val/{name}.jpg", "width": 50, "height": 40}
        for number, name in ((9, "a"), (2, "b"))
    ]
    categories = [{"id": 7, "name": "dog"}, {"id": 3, "name": "cat"}]
    boxes = [{"image_id": 9, "category_id": 3, "area": 10, **own} for own in annotations]
    (root / "annotations").mkdir()
    content = {"annotations": boxes, "images": images, "categories": categories}
    (root / "annotations/v.json").write_text(json.dumps(content))


def test_coco_follows_gluoncvs_rules(tmp_path):
    plain = {"bbox": [1, 2, 10, 20]}
    others = [{"ignore": 1}, {"area": 0}, {"bbox": [5, 5, 1, 9]}, {"bbox": [60, 5, 9, 9]}]
    crowd = {"bbox": [-3, 30, 90, 90], "iscrowd": 1, "category_id": 7, "area": 99}
    write_coco(tmp_path, [plain, crowd, *({**plain, **other} for other in others)])

    def labels(**options):
        return [label.tolist() for _, label in Pets(tmp_path, "v", **options)]

    both = [[1, 2, 10, 21, 1], [0, 30, 49, 39, 0]]
    assert labels() == [both]
    assert labels(skip_empty=False, use_crowd=False) == [[[-1] * 5], both[:1]]
    assert labels(min_object_area=11) == [both[1:]]
    assert Pets(tmp_path, "v").contiguous_id_to_json == {0: 7, 1: 3}
    with pytest.raises(ValueError, match="CLASSES"):
        gcv.data.COCODetection(tmp_path, "v")


@pytest.mark.parametrize(
    ("box", "words"),
    [
        ({}, "no 'bbox'"),
        ({"bbox": [1, 2, "x", 4]}, "not a number"),
        ({"category_id": 4}, "category 4"),
    ],
)
def test_a_bad_coco_file_says_where(box, words, tmp_path):
    write_coco(tmp_path, [{"bbox": [1, 2, 3, 4], **box} if box else {}])
    with pytest.raises(rf.FormatError, match=f"v.json, the item.*{words}"):
        Pets(tmp_path, "v")


@pytest.mark.frameworks
def test_real_coco_agrees_with_pycocotools(tmp_path):
    pytest.importorskip("pycocotools", reason="needs pycocotools")
    folder = outside("real/coco")
    (tmp_path / "annotations").symlink_to(folder)
    (tmp_path / "train2017").symlink_to(folder / "train_2017_small")
    dataset = gcv.data.COCODetection(tmp_path, "instances_train2017_small")
    coco = dataset.coco
    ids = [number for number in sorted(coco.imgs) if coco.imgToAnns[number]]
    for number, (image, label) in zip(ids, dataset, strict=True):
        assert image.shape == (coco.imgs[number]["height"], coco.imgs[number]["width"], 3)
        objects = coco.imgToAnns[number]
        names = [coco.cats[own["category_id"]]["name"] for own in objects]
        assert [dataset.classes[int(row[4])] for row in label] == names
        np.testing.assert_array_equal(label[:, :2], [own["bbox"][:2] for own in objects])


def test_stack_append_and_tuple():
    small = mx.nd.array([1, 2], dtype="uint8")
    images, numbers, (first, _) = Tuple([Stack(), Stack(), Append()])([(small, 3, np.ones(2))] * 2)
    assert_same(images, np.array([[1, 2]] * 2, np.uint8))
    assert_same(numbers, np.array([3, 3], np.float32))
    assert_same(first, np.ones((1, 2), np.float32))
    assert [a.shape for a in Append(batch_axis=1)([small, small[:1]])] == [(2, 1), (1, 1)]
    assert_same(Append(expand=False)([small])[0], small)
    with pytest.raises(AssertionError, match="2 functions.*3 fields"):
        Tuple(Stack(), Stack())([(1, 2, 3)])
    with pytest.raises(rf.RecfeedError, match="row 1"):
        Stack()([small, small[:1]])


def test_pad():
    padded, lengths = Pad(pad_val=-1, ret_length=True)([[1, 2], [3]])
    assert_same(padded, np.array([[1, 2], [3, -1]]))
    assert_same(lengths, np.array([2, 1], np.int32))
    padded, lengths = Pad((0, 1), ret_length=True)([np.ones((1, 2)), np.ones((2, 1))])
    assert (padded.tolist(), lengths.tolist()) == (
        [[[1, 1], [0, 0]], [[1, 0], [1, 0]]],
        [[1, 2], [2, 1]],
    )
    shards = Pad(num_shards=3)([[1], [2, 2], [3], [4, 4, 4]])
    assert [shard.tolist() for shard in shards] == [[[1, 0], [2, 2]], [[3]], [[4, 4, 4]]]
    assert Pad(pad_val=-1)([np.array([]), np.ones((1, 2))]).tolist() == [[[-1, -1]], [[1, 1]]]
    with pytest.raises(rf.RecfeedError, match="row 1"):
        Pad()([np.ones((1, 2)), np.ones((1, 3))])


@pytest.mark.parametrize("name", ref.MODELS)
def test_the_target_generator_gives_gluoncvs_targets(name):
    anchors, truths, classes, offsets = zip(
        *(ref.golden_targets(name, case) for case in ref.MODELS[name]["cases"]), strict=True
    )
    # In GluonCV a first row that meets no anchor would take all the background.
    odd = np.array([[-1] * 5, [9, 9, 9, 9, 0], [math.nan, 0, 50, 50, 0]], np.float32)
    truth = Pad(pad_val=-1)([np.vstack([odd, own]) for own in truths])
    generator = SSDTargetGenerator(negative_mining_ratio=-1)
    got = generator(mx.nd.array(anchors[:1]), None, truth[..., :4], truth[..., 4:])
    assert_same(got[0], np.array(classes, np.float32))
    np.testing.assert_allclose(got[1], offsets, atol=1e-5)
    assert_same(got[2], (np.array(classes)[..., None] > [0] * 4).astype(np.float32))


@pytest.mark.parametrize("ratio", [3, 2.5, 10**4])
def test_mining_picks_the_worst_background(ratio):
    anchors, truth, classes, _ = ref.golden_targets(next(iter(ref.MODELS)), "three")
    logits = np.random.default_rng(0).normal(size=(1, len(anchors), 4))
    generator = SSDTargetGenerator(neg_thresh=0.3, negative_mining_ratio=ratio)
    got = generator(anchors, logits, truth[None, :, :4], truth[None, :, 4])[0][0]
    background = np.exp(logits[0, :, 0]) / np.exp(logits[0]).sum(1)
    is_far = (ref.ious(ref.corners(anchors), truth[:, :4]).max(1) < 0.3) & (classes == 0)
    ranked = [anchor for anchor in background.argsort() if is_far[anchor]]
    expected = np.where(classes > 0, classes, -1)
    expected[ranked[: int(ratio * (classes > 0).sum())]] = 0
    np.testing.assert_array_equal(got, expected)
    with pytest.raises(rf.ConfigError, match="negative_mining_ratio=-1"):
        generator(anchors, None, truth[None, :, :4], truth[None, :, 4])


@pytest.mark.parametrize(("kind", "metric"), [("voc", VOCMApMetric), ("voc07", VOC07MApMetric)])
@pytest.mark.parametrize("name", ref.MAP_CASES)
def test_the_metrics_are_gluoncvs(name, kind, metric):
    case = ref.MAP_CASES[name]
    fields = {
        key: [np.array(own[key], float) for own in case["images"]] for key in case["images"][0]
    }
    padded, listed = metric(case["iou_thresh"], case["class_names"]), metric(case["iou_thresh"])
    assert math.isnan(listed.get()[1])
    padded.update(**{key: Pad(pad_val=-1)(values) for key, values in fields.items()})
    names, values = padded.get()
    assert names == [*case["class_names"], "mAP"]
    np.testing.assert_allclose(values, np.array(case[kind], float), atol=1e-12)
    widths = {key: 4 if "bboxes" in key else 1 for key in fields}
    parts = {key: [v.reshape(1, -1, widths[key]) for v in fields[key]] for key in fields}
    if not any((flags == 1).any() for flags in fields["gt_difficults"]):
        parts["gt_difficults"] = [None] * len(case["images"])
    listed.update(**parts)
    assert listed.get() == ("VOCMeanAP", pytest.approx(values[-1]))


@pytest.mark.parametrize(
    "code",
    [
        "gcv.model_zoo.get_model('ssd_512_resnet50_v1_voc')",
        "gcv.loss.SSDMultiBoxLoss()",
        "gcv.utils.viz.plot_bbox(None, None)",
        "gcv.data.transforms.presets.center_net.CenterNetDefaultValTransform(8, 8)",
    ],
)
def test_what_is_not_here_points_to_the_guide(code):
    with pytest.raises(AttributeError, match="only GluonCV's data.*Coming from MXNet"):
        exec(code, {"gcv": gcv})
