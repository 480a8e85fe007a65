"""MXNet's C++ ImageRecordIter."""

import mxnet as mx

import common
from run_mxnet_code import CROP

OPTIONS = {
    "train": CROP,
    "val": {"resize": 256},
    "heavy": dict(
        CROP,
        max_rotate_angle=25,
        max_shear_ratio=0.2,
        brightness=0.2,
        contrast=0.2,
        saturation=0.2,
        pca_noise=0.2,
    ),
    "faces": {"rand_mirror": True},
}


def shard(job, part, parts):
    records = mx.io.ImageRecordIter(
        path_imgrec=job.rec,
        path_imgidx=job.idx,
        part_index=part,
        num_parts=parts,
        seed=part,
        shuffle=job.shuffle,
        data_shape=(3, job.side, job.side),
        batch_size=common.BATCH,
        preprocess_threads=job.threads // parts,
        **dict(
            zip(("mean_r", "mean_g", "mean_b", "std_r", "std_g", "std_b"), job.mean255 + job.std255)
        ),
        inter_method=1,
        **OPTIONS[job.workload],
    )
    while True:
        # An epoch's last batch is filled with really decoded images, so it counts in full.
        for batch in records:
            batch.data[0].wait_to_read()
            yield batch.data[0]
        records.reset()


def loader(job):
    # One iterator caps its threads at half the cores, so use two.
    parts = min(2, job.threads)
    for batches in zip(*(shard(job, part, parts) for part in range(parts))):
        yield from batches


common.main(loader, list(OPTIONS))
