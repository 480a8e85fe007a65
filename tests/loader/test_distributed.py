"""Real ranks, under torchrun and under JAX. They talk through files and the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
from support import ROOT, encode, picture, write_rec
from support.waiting import eventually, has_ended

ENVIRONMENT = {
    **os.environ,
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",  # that store would listen on every interface
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
}


def start(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)


def torchrun(world, folder, *arguments):
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    return start(
        *("-m", "torch.distributed.run", f"--nproc-per-node={world}", *meeting),
        *(f"--rdzv-endpoint={folder}/agent-{world}", *arguments),
        f"--dist-url=file://{folder}/ranks-{world}",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_a_killed_job_resumes_on_fewer_ranks_and_finishes(torch, tmp_path):
    stripes = np.broadcast_to((np.arange(32) // 3 % 2 * 200)[:, None], (32, 32, 3))
    images = [
        (stripes.swapaxes(0, i % 2) + picture(32, 32, i) // 5).astype(np.uint8) for i in range(215)
    ]
    rec = write_rec(tmp_path / "a.rec", map(encode, images), [i % 2 for i in range(215)])
    job = [ROOT / "examples" / "train_ddp.py", rec, "--size=16", "--batch-size=8"]
    job += ["--checkpoint", tmp_path / "saved.pt"]

    # With nine steps in an epoch, only a save in the middle of one leaves the counts uneven.
    with torchrun(3, tmp_path, *job, "--epochs=10000", "--save-every=2") as first:
        ranks = []
        try:
            next(line for line in first.stdout if "seen 1 to 2 times" in line)
            ranks = psutil.Process(first.pid).children()
        finally:
            for process in psutil.Process(first.pid).children():
                process.kill()
            first.kill()
    assert eventually(lambda: all(has_ended(rank.pid) for rank in ranks))
    assert len(ranks) == 3
    saved = torch.load(tmp_path / "saved.pt")
    epochs = saved["loader"]["epoch"] + 4

    with torchrun(2, tmp_path, *job, f"--epochs={epochs}") as second:
        lines = second.stdout.read().splitlines()
    assert second.returncode == 0
    assert lines[0] == f"2 ranks start at step {saved['step']}"
    assert lines[-2].endswith(f"each sample seen {epochs} to {epochs} times")
    assert lines[-1] == f"epoch {epochs - 1}: 21 of 21 held-out samples right"


JAX_RANK = """
import json, sys
import jax
import recfeed as rf

address, rank = sys.argv[1], int(sys.argv[2])
options = {"batch_size": 4, "last_batch": "pad", "output": "jax", "seed": rank}
source = rf.open(sys.argv[3])
loader = rf.Loader(source, shuffle=True, **options)  # made before the ranks have joined
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
try:
    rf.Loader(source, **options)
except rf.ConfigError as error:
    refusal = str(error)
epochs = [[batch.indices.tolist() for batch in loader] for _ in range(2)]
print(json.dumps([epochs, refusal, loader.explain()]))
jax.distributed.shutdown()
"""


@pytest.mark.frameworks
def test_jax_processes_share_an_epoch(tmp_path):
    pytest.importorskip("jax", reason="needs JAX")
    rec = write_rec(tmp_path / "a.rec", [encode(picture(8, 8))] * 17)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with start("-c", JAX_RANK, address, 0, rec) as a, start("-c", JAX_RANK, address, 1, rec) as b:
        (first, refusal, explained), (second, *_) = (json.load(rank.stdout) for rank in (a, b))
    indices = np.array([first, second]).swapaxes(0, 1)
    assert indices.shape == (2, 2, 3, 4)
    assert all(sorted(epoch[epoch >= 0]) == list(range(17)) for epoch in indices)
    assert (indices[0] != indices[1]).any()
    assert "shard=True" in refusal
    assert "rank 0 of 2" in explained
    assert f"{max(len(os.sched_getaffinity(0)) // 2, 1)} thread" in explained
