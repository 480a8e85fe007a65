"""Compare recfeed.compat.gluoncv with a real GluonCV, which `setup.sh mxnet` installs.

Both run this file's `results`. The exit status is 1 if any is out of bounds.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

GOLDEN = Path(__file__).resolve().parent.parent / "tests/data/golden"
RECORDS = {"path_imgrec": str(GOLDEN / "det/basic.rec"), "batch_size": 5, "verbose": False}
PIXELS = np.random.RandomState(0).randint(0, 256, (37, 53, 3)).astype("uint8")
BOXES = np.array([[3, 4, 20, 30, 1, 0], [25, 2, 50, 20, 0, 1], [40, 25, 52, 36, 2, 0]], "float32")
MOST_GAP, MOST_STANDARD_ERRORS, MOST_SPREAD = 0.002, 4, 0.15
MODELS = {
    "ssd_300_vgg16_atrous_coco": (270, 333),
    "ssd_300_resnet34_v1b_voc": (270, 400),
    "ssd_300_mobilenet0.25_voc": (90, 300),
    "ssd_300_mobilenet1.0_lite_coco": (90, 300),
    "ssd_512_vgg16_atrous_voc": (260, 390),
    "ssd_512_resnet18_v1_coco": (130, 200),
    "ssd_512_mobilenet1.0_voc": (100, 270),
    "ssd_512_resnet152_v2_voc": (70, 100),
}
COLOURS = {"hue": 30, "saturation": 60, "illumination": 40, "contrast": 0.5}
AUGMENTATIONS = {
    "pad": {"rand_pad_prob": 0.7, "max_pad_scale": 3, "rand_mirror_prob": 0.3},
    "crop": {
        "rand_crop_prob": 0.9,
        "num_crop_sampler": 2,
        "min_crop_scales": (0.3, 0.5),
        "min_crop_aspect_ratios": (0.5,),
        "max_crop_aspect_ratios": (2,),
        "min_crop_overlaps": (0.1, 0.5),
    },
    "coverage": {
        "rand_crop_prob": 1,
        "min_crop_scales": (0.2,),
        "min_crop_object_coverages": (0.7,),
        "max_crop_sample_coverages": (0.8,),
        "crop_emit_mode": "overlap",
        "max_crop_trials": (3,),
    },
    "colour": {
        **{f"max_random_{name}": most for name, most in COLOURS.items()},
        **{f"random_{name}_prob": 0.5 for name in COLOURS},
    },
}


def helpers(mx, gcv):
    transforms, image = gcv.data.transforms, mx.nd.array(PIXELS, dtype="uint8")
    yield transforms.bbox.crop(BOXES, (10, 5, 30, 20), allow_outside_center=False)
    yield transforms.bbox.flip(BOXES, (53, 37), flip_x=True, flip_y=True)
    yield gcv.utils.bbox_iou(BOXES, BOXES + 3, offset=1)
    yield transforms.image.resize_long(image, 30)
    yield transforms.image.resize_short_within(image, 60, 70, mult_base=8)
    yield transforms.image.resize_contain(image, (40, 40), fill=7)[0]
    yield transforms.image.ten_crop(image, (20, 11))
    yield transforms.presets.ssd.transform_test(image, 50)[0]
    yield transforms.presets.ssd.SSDDefaultValTransform(30, 20)(image.astype("float32"), BOXES)[0]
    yield transforms.presets.yolo.transform_test(image, 50, stride=16)[0]
    yield from transforms.presets.yolo.YOLO3DefaultValTransform(30, 20)(image, BOXES)
    yield from transforms.presets.rcnn.FasterRCNNDefaultValTransform(50, 60)(image, BOXES)
    yield from transforms.presets.rcnn.FasterRCNNDefaultTrainTransform(30, flip_p=1)(image, BOXES)
    np.random.seed(0)
    random.seed(0)
    yield list(gcv.data.sampler.SplitSortedBucketSampler(PIXELS[0, :, 0], 4, 3, 2, 1, shuffle=True))
    yield from gcv.data.batchify.Pad((0, 1), 3, ret_length=True)([BOXES, BOXES[:1, :3]])


def canvases(mx, gcv):
    """recfeed draws these without a canvas."""
    rng = np.random.RandomState(0)
    for case in range(50):
        rows, columns, height, width = rng.randint(8, 150, 4).tolist()
        top, left = rng.randint(-50, 30, 2).tolist()
        if gcv.__name__.startswith("recfeed"):
            from recfeed._core.plan import Plan, draw

            plan, out = Plan(*PIXELS.shape), np.empty((1, 3, height, width), "float32")
            plan.add(mx._ops.FLOAT_RESIZE, top, left, rows, columns, height, width)
            plan.add(case % 5, 0, *np.eye(3, 4).ravel())
            draw(PIXELS, plan, out, 0, interleaved=False)
            yield out[0].transpose(1, 2, 0)
        else:
            canvas = np.pad(PIXELS, ((50, 200), (50, 200), (0, 0)))[50 + top :, 50 + left :]
            window = mx.nd.array(canvas[:rows, :columns], dtype="float32")
            yield gcv.data.transforms.image.imresize(window, width, height, case % 5)


def mined_targets(mx, gcv):
    from gluoncv.model_zoo.ssd.target import SSDTargetGenerator

    anchors = np.load(GOLDEN / "ssd/expected.npz")["ssd_300_vgg16_atrous_voc@300x300.anchors"]
    logits = np.random.RandomState(0).randn(1, len(anchors), 4)
    given = (anchors[None], logits, BOXES[None, :, :4] * 5, BOXES[None, :, 4:5])
    yield from SSDTargetGenerator(0.5, 0.4)(*map(mx.nd.array, given))


def anchors(mx, gcv):
    for name, size in MODELS.items():
        if gcv.__name__.startswith("recfeed"):
            from recfeed.detection import ssd_anchors

            yield ssd_anchors(name, *size)
            continue
        net = gcv.model_zoo.get_model(name, pretrained=False, pretrained_base=False)
        maps = mx.sym.Group(list(net.features(mx.sym.var("data")))).infer_shape(data=(1, 3, *size))
        net.anchor_generators.initialize()
        layers = zip(net.anchor_generators, maps[1])
        yield mx.nd.concat(*(make(mx.nd.zeros(shape)) for make, shape in layers), dim=1)[0]


def fitted_records(mx, gcv):
    for mode in ("fit", "shrink"):
        for shape in ((3, 30, 40), (3, 64, 64)):
            keywords = {"data_shape": shape, "resize_mode": mode, "resize": 44, "std_g": 2}
            batch = mx.io.ImageDetRecordIter(**RECORDS, **keywords).next()
            labels = batch.label[0].asnumpy()
            yield labels
            for image, (rows, columns) in zip(batch.data[0].asnumpy(), labels[:, 1:3].astype(int)):
                yield image[:, :rows, :columns]


def random_training(mx, gcv):
    transform = gcv.data.transforms.presets.ssd.SSDDefaultTrainTransform(24, 24)
    orange = mx.nd.array(np.broadcast_to([200, 90, 30], PIXELS.shape), dtype="uint8")
    samples = (transform(orange, BOXES) for _ in range(1500))
    samples = ((image.asnumpy(), rows) for image, rows in samples)
    yield [[*x.mean((1, 2)), (abs(x) < 1e-4).mean(), len(y), *y[0, :4]] for x, y in samples]


def random_crops(mx, gcv):
    crop, image = gcv.data.transforms.RandomCrop((50, 30), 4), mx.nd.array(PIXELS, dtype="uint8")
    crops = (crop(image).asnumpy() for _ in range(1000))
    yield [[x[0].mean(), x[-1].mean(), x[:, 0].mean(), x[:, -1].mean()] for x in crops]


def random_records(mx, gcv):
    for keywords in AUGMENTATIONS.values():
        batches, rows = mx.io.ImageDetRecordIter(**RECORDS, data_shape=(3, 12, 12), **keywords), []
        for _ in range(400):
            for batch in batches:
                labels, means = batch.label[0].asnumpy(), batch.data[0].asnumpy().mean((2, 3))
                rows += np.hstack([labels[:, [3, 7, 8, 9, 10]], means]).tolist()
            batches.reset()
        yield rows


KINDS = (helpers, canvases, mined_targets, anchors, fitted_records)
KINDS += (random_training, random_crops, random_records)


def results():
    import gluoncv
    import mxnet

    gluoncv.utils.random.seed(0)
    return {
        f"{kind.__name__}.{case}": result.asnumpy() if hasattr(result, "asnumpy") else result
        for kind in KINDS
        for case, result in enumerate(kind(mxnet, gluoncv))
    }


def gap_of(name, ours, theirs):
    """The difference, and whether it is in bounds."""
    if ours.shape != theirs.shape:
        return np.inf, False
    if not name.startswith("random"):
        return abs(ours - theirs).max(), abs(ours - theirs).max() <= MOST_GAP
    error = np.sqrt((ours.var(0) + theirs.var(0)) / len(ours)) + 1e-6
    gap = (abs(ours.mean(0) - theirs.mean(0)) / error).max()
    is_as_wide = np.allclose(ours.std(0), theirs.std(0), MOST_SPREAD, 1e-6)
    return gap, is_as_wide and gap <= MOST_STANDARD_ERRORS


def main():
    import recfeed.compat

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--root",
        type=Path,
        default=os.getenv("RECFEED_PEERS"),
        required="RECFEED_PEERS" not in os.environ,
        help="the folder that setup.sh filled; by default $RECFEED_PEERS",
    )
    python = parser.parse_args().root / "mxnet/bin/python"
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        command = [python, "-I", __file__, "--peer", file.name]
        if (peer := subprocess.run(command, capture_output=True, text=True)).returncode:
            return f"GluonCV failed:\n{peer.stderr[-2000:]}"
        theirs = dict(np.load(file.name))
    recfeed.compat.install(force=True)
    ours = results()
    gaps = {name: gap_of(name, np.array(ours[name], float), theirs[name]) for name in theirs}
    print("| Cases | Count | Largest difference (random: in standard errors) | Out of bounds |")
    print("|---|--:|--:|--:|")
    for kind in (kind.__name__ for kind in KINDS):
        sizes, passes = zip(*(gap for name, gap in gaps.items() if name.startswith(kind)))
        print(f"| {kind} | {len(sizes)} | {max(sizes):.2g} | {len(passes) - sum(passes)} |")
    return int(not all(passes for _, passes in gaps.values()))


if __name__ == "__main__":
    sys.exit(np.savez(sys.argv[2], **results()) if sys.argv[1:2] == ["--peer"] else main())
