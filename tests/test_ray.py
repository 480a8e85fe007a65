"""Runs ray_cases.py in a pytest process of its own.

Ray reads the settings that keep it on loopback when it is first imported, which another test may
have done already. Its signal handlers and threads would also stay behind for the tests that fork.
"""

import importlib.util
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.timeout(900)
@pytest.mark.frameworks
def test_on_a_cluster_of_two_nodes(tmp_path):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs Ray")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/ray_cases.py", *options],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_ray_the_error_says_what_to_install():
    script = "import sys; sys.modules['ray'] = None; import recfeed.ray"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'ray[data]'" in done.stderr
