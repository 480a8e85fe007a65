"""Runs code beside the real MXNet, in the environment that benchmarks/setup.sh makes."""

import os
import subprocess
from pathlib import Path

import pytest


def mxnet_home():
    home = Path(os.environ.get("RECFEED_PEERS", "absent"), "mxnet")
    if not (home / "bin" / "python").exists():
        pytest.skip("needs the real MXNet; set RECFEED_PEERS to what benchmarks/setup.sh made")
    return home


def with_mxnet(script, *arguments):
    """Run Python code beside the real MXNet and GluonCV."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [mxnet_home() / "bin" / "python", "-c", script, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
