"""InsightFace's recipe: MXNet reads and decodes, and torchvision transforms, in a DataLoader."""

import functools

import mxnet as mx
import torch
from torchvision import transforms as T

import common
import torch_loader


def loader(job):
    transform = T.Compose(
        [T.ToPILImage(), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(job.mean, job.std)]
    )

    @functools.lru_cache  # one for each worker
    def records():
        return mx.recordio.MXIndexedRecordIO(job.idx, job.rec, "r")

    def load(i):
        header, jpeg = mx.recordio.unpack(records().read_idx(i))
        return transform(mx.image.imdecode(jpeg).asnumpy()), torch.tensor(int(header.label))

    return torch_loader.batches(job, load)


common.main(loader, ["faces"])
