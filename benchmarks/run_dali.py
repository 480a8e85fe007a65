"""NVIDIA DALI with every operator on the CPU."""

import numpy as np
from nvidia import dali
from nvidia.dali import fn, types

import common


def jitter():
    return fn.random.uniform(range=[0.8, 1.2])


def loader(job):
    resize = {"interp_type": types.INTERP_LINEAR, "antialias": True}

    @dali.pipeline_def(batch_size=common.BATCH, num_threads=job.threads, device_id=None, seed=1)
    def pipeline():
        jpegs, labels = fn.readers.mxnet(
            path=job.rec, index_path=job.idx, random_shuffle=job.shuffle
        )
        mean = job.mean255
        if job.workload == "faces":
            images = fn.decoders.image(jpegs)
        elif job.workload == "val":
            images = fn.resize(fn.decoders.image(jpegs), resize_shorter=256, **resize)
        else:  # decodes only the crop
            images = fn.decoders.image_random_crop(
                jpegs, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
            )
            images = fn.resize(images, size=[224, 224], **resize)
        if job.workload == "heavy":
            matrix = fn.transforms.shear(
                shear=fn.random.uniform(range=[-0.2, 0.2], shape=2) * np.float32([1, 0]),
                center=[112, 112],
            )
            matrix = fn.transforms.rotation(
                matrix, angle=fn.random.uniform(range=[-25, 25]), center=[112, 112]
            )
            images = fn.warp_affine(
                images, matrix=matrix, fill_value=0, interp_type=types.INTERP_LINEAR
            )
            images = fn.color_twist(
                images, brightness=jitter(), contrast=jitter(), saturation=jitter()
            )
            noise = fn.reductions.sum(
                fn.random.normal(stddev=0.2, shape=[1, 3]) * common.PCA, axes=1
            )
            # PCA noise is a shift of each channel, so it folds into the mean.
            mean = -noise + np.float32(mean)
        return fn.crop_mirror_normalize(
            images,
            crop=[job.side] * 2,
            mirror=fn.random.coin_flip() if job.shuffle else 0,
            mean=mean,
            std=job.std255,
            dtype=types.FLOAT,
            output_layout="CHW",
        ), labels

    pipe = pipeline()
    pipe.build()
    while True:
        yield np.asarray(pipe.run()[0].as_tensor())  # a view of DALI's own buffer


common.main(loader, ["train", "val", "heavy", "faces"])
