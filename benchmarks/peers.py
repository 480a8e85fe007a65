"""The loaders that jobs.py runs in environments of their own, which setup.sh makes.

To add one, write a `run_NAME.py` that passes an endless generator of batches to `common.main`, and
add a line to `PEERS`.
"""

import os
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import run_mxnet_code

HERE = Path(__file__).resolve().parent


class Peer(NamedTuple):
    environment: str
    runner: str
    variant: str
    workloads: str


PEERS = {
    "dali": Peer("dali", "dali", "", "train val heavy faces"),
    "ffcv": Peer("ffcv", "ffcv", "", "train val faces"),
    "mxnet": Peer("mxnet", "mxnet", "", "train val heavy faces"),
    "spdl": Peer("spdl", "spdl", "", "train val faces"),
    "tfdata": Peer("tfdata", "tfdata", "", "train val"),
    "albumentations": Peer("albumentations", "albumentations", "", "train val heavy faces"),
    "torchvision": Peer("torch", "torchvision", "", "train val heavy faces ssd"),
    "torchcodec": Peer("torchcodec", "torchvision", "torchcodec", "train val heavy faces ssd"),
    "turboloader": Peer("turboloader", "turboloader", "", "train faces"),
    "pillow": Peer("torch", "torchvision", "pil", "train"),
    "pillow_simd": Peer("pillow_simd", "torchvision", "pil", "train val heavy"),
    "insightface": Peer("insightface", "insightface", "", "faces"),
    "gluoncv": Peer("mxnet", "gluoncv", "", "ssd"),
    "gluoncv_no_targets": Peer("mxnet", "gluoncv", "no_targets", "ssd"),
    "the real MXNet": Peer("mxnet", "mxnet_code", "", " ".join(run_mxnet_code.LOADERS)),
}
ENVIRONMENT = dict(
    os.environ,
    NO_ALBUMENTATIONS_UPDATE="1",
    AWS_EC2_METADATA_DISABLED="true",
    CUDA_VISIBLE_DEVICES="",
    TF_CPP_MIN_LOG_LEVEL="2",
    PYTHONDONTWRITEBYTECODE="1",
)


def interpreter(root, peer):
    return root / peer.environment / "bin" / "python"


def installed(root, workload):
    """The names of the peers that have the workload, and an environment under `root`."""
    return [
        name
        for name, peer in PEERS.items()
        if workload in peer.workloads.split() and root and interpreter(root, peer).exists()
    ]


def run(root, peer, *arguments):
    """The runner's output. It has a process group of its own, so that its workers end with it."""
    script = f"run_{peer.runner}.py"
    child = subprocess.Popen(
        [interpreter(root, peer), HERE / script, *map(str, arguments)],
        env=ENVIRONMENT,
        text=True,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        out, err = child.communicate(timeout=600)
    except BaseException:
        os.killpg(child.pid, signal.SIGKILL)
        raise
    if child.returncode:
        raise subprocess.SubprocessError(f"{script} exited with {child.returncode}:\n{err[-2000:]}")
    return out


def cpu_ms_per_image(name, workload, data, args):
    peer = PEERS[name]
    if name == "ffcv" and not (data / "ffcv.done").exists():
        run(args.root, peer, "--write", data)
        (data / "ffcv.done").touch()
    flags = ["--data", data, "--seconds", args.seconds, "--threads", args.workers]
    return float(run(args.root, peer, workload, *flags, "--variant", peer.variant).splitlines()[-1])
