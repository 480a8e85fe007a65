"""SPDL: threads over spdl.io, whose FFmpeg filters crop, resize and flip. torch normalises."""

import ctypes
import math
import random
import sys

# spdl.io does not look for the environment's FFmpeg, which must be loaded before torch.
ctypes.CDLL(f"{sys.prefix}/lib/libavdevice.so")

import numpy as np  # noqa: E402
import spdl.io  # noqa: E402
import torch  # noqa: E402
from spdl.pipeline import PipelineBuilder  # noqa: E402

import common  # noqa: E402


def random_crop(width, height):
    for _ in range(10):
        area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if w <= width and h <= height:
            return f"crop={w}:{h}:{random.randint(0, width - w)}:{random.randint(0, height - h)}"
    return "crop={0}:{0}".format(min(width, height))


def filters(job, width, height):
    resize = "scale=224:224:flags=bilinear"
    if job.workload == "val":
        steps = ["crop={0}:{0}".format(min(width, height) * 224 // 256), resize]
    else:
        steps = ["hflip"] * random.getrandbits(1)
        if job.workload == "train":
            steps = [random_crop(width, height), *steps, resize]
    return ",".join([*steps, "format=rgb24"])


def loader(job):
    torch.set_num_threads(1)
    read = common.read_records(job.rec)
    mean, scale = (
        torch.tensor(job.mean255).view(3, 1, 1),
        1 / torch.tensor(job.std255).view(3, 1, 1),
    )

    def load(indices):
        batch = torch.from_numpy(np.empty((len(indices), 3, job.side, job.side), np.float32))
        for out, i in zip(batch, indices):
            packets = spdl.io.demux_image(read(i)[1])
            frame = spdl.io.decode_packets(
                packets, filter_desc=filters(job, packets.width, packets.height)
            )
            out.copy_(spdl.io.to_torch(spdl.io.convert_frames(frame)).permute(2, 0, 1)).sub_(
                mean
            ).mul_(scale)
        return batch

    pipeline = (
        PipelineBuilder()
        .add_source(common.endless_order(job))
        .aggregate(common.BATCH)
        .pipe(load, concurrency=job.threads)
        .add_sink(2)
        .build(num_threads=job.threads, max_failures=0)
    )
    with pipeline.auto_stop():
        yield from pipeline.get_iterator(timeout=60)


common.main(loader, ["train", "val", "faces"])
