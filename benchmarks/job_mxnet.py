"""MXNet's and GluonCV's data code, on the real libraries and on recfeed's layers for them."""

import functools

import numpy as np

import prepare
import recfeed.compat
import run_mxnet_code
from jobs import Job


class Epochs:
    def __init__(self, make, folder, workers):
        self.epoch = make(folder, workers)

    def __iter__(self):
        return map(np.asarray, self.epoch())


JOBS = {
    name: Job(
        prepare.write_workloads,
        {"recfeed": functools.partial(Epochs, make)},
        run_mxnet_code.IMAGES[name],
        ("recfeed.compat.mxnet", "recfeed.compat.gluoncv"),
        set_up=functools.partial(recfeed.compat.install, force=True),
        workload=name,
    )
    for name, make in run_mxnet_code.LOADERS.items()
}
