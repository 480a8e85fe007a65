"""Jobs that two ranks run under the trainers. A launch is costly, so one launch runs them all.

A job is a public function of one of this package's modules. It returns what its rank saw, and
tests/loader/trainers/test_two_ranks.py judges that. A sample's label is its index.
"""

import importlib
import inspect
import json
import os
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

import recfeed as rf

# With batches of 4, one rank gets 4, 4, 3 and 3 samples, and the other 4, 4, 3 and 2.
COUNT = 27


def make(source=None, **options):
    source = rf.open("../a.rec") if source is None else source
    return rf.Loader(source, **{"batch_size": 4, "workers": 1, "output": "torch", **options})


def refusal(function, *args, **options):
    try:
        function(*args, **options)
    except rf.RecfeedError as error:
        return str(error)
    return "accepted"


class Numbers(torch.utils.data.Dataset):
    def __init__(self, bad=()):
        self.bad = bad

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        if index in self.bad:
            raise OSError("a bad file")
        return {"pixel_values": torch.rand(3, 8, 8), "labels": index}


def main():
    rank = os.path.basename(os.getcwd())
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    # The port is not used, since the ranks meet through a file.
    os.environ.update(NODE_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT="1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    torch.set_num_threads(1)
    store, timeout = dist.FileStore("../store", 2), timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=int(rank), world_size=2, timeout=timeout)
    make(shard=None)  # Accelerate is imported only after the first loader is made
    results = {}
    for trainer in ("accelerate", "transformers", "lightning"):
        module = importlib.import_module(f"{__name__}.{trainer}_jobs")
        for name, job in list(vars(module).items()):
            if inspect.isfunction(job) and job.__module__ == module.__name__ and name[0] != "_":
                try:
                    results[f"{trainer}.{name}"] = job()
                except Exception:
                    traceback.print_exc()
                    results[f"{trainer}.{name}"] = {"failure": traceback.format_exc()}
                dist.barrier()
    print(json.dumps(results))
