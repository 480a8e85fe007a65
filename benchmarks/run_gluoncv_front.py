"""The data code of run_gluoncv.py on recfeed. With `cold`, every epoch is a first one."""

import common
import recfeed as rf
from recfeed._loader.seek_tables import SeekTables
from recfeed.compat import gluoncv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv.data.batchify import Stack, Tuple
from recfeed.compat.gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform


def loader(job):
    if job.variant == "cold":
        # Gluon's DataLoader has no seek_memory_mb.
        SeekTables.__init__ = lambda self, _=0, made=SeekTables.__init__: made(self, 0)
    anchors = rf.detection.ssd_anchors(common.SSD_MODEL, job.side, job.side)
    transform = SSDDefaultTrainTransform(job.side, job.side, anchors)
    batches = mx.gluon.data.DataLoader(
        gluoncv.data.RecordFileDetection(job.rec).transform(transform),
        common.BATCH,
        sampler=common.endless_order(job),
        batchify_fn=Tuple(Stack(), Stack(), Stack()),
        num_workers=job.threads,
    )
    yield from (images for images, _, _ in batches)


common.main(loader, ["ssd"], f"recfeed {rf.__version__}")
