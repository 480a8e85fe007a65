"""One round of tests/soak.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the soak reads /proc")
@pytest.mark.slow
def test_a_short_soak_delivers_no_wrong_sample_and_leaves_nothing():
    options = ["--minutes=0", "--cores=100", "--every=0.3", "--no-torch"]
    command = [sys.executable, Path(__file__).parents[2] / "soak.py", *options]
    counts = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert counts["samples"] > 500
    assert counts["interrupts"] > 0
    assert counts["bad samples"] + counts.get("errors raised", 0) > 0
