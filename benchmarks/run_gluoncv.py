"""GluonCV's SSD transform in Gluon's DataLoader. The variant `no_targets` matches no anchors."""

import gluoncv
import mxnet as mx
from gluoncv.data import batchify
from gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform

import common


def anchors_of(name, side):
    """GluonCV gives them only by running the model, whose weights make no difference."""
    model = gluoncv.model_zoo.get_model(name, pretrained=False, pretrained_base=False)
    model.initialize()
    with mx.autograd.train_mode():
        _, _, anchors = model(mx.nd.zeros((1, 3, side, side)))
    return mx.nd.array(anchors.asnumpy())


# Here, so that the model counts as an import and not as time to the first batch.
ANCHORS = anchors_of(common.SSD_MODEL, common.SIDE["ssd"])


def loader(job):
    if job.variant == "no_targets":
        anchors, rest = None, [batchify.Pad(pad_val=-1)]
    else:
        anchors, rest = ANCHORS, [batchify.Stack(), batchify.Stack()]
    transform = SSDDefaultTrainTransform(job.side, job.side, anchors)
    batches = mx.gluon.data.DataLoader(
        gluoncv.data.RecordFileDetection(job.rec).transform(transform),
        common.BATCH,
        sampler=common.endless_order(job),
        batchify_fn=batchify.Tuple(batchify.Stack(), *rest),
        num_workers=job.threads,
    )
    for images, *_ in batches:
        images.wait_to_read()
        yield images


common.main(loader, ["ssd"])
