"""Shared fixtures, and the rule that puts each test in one of two tiers.

A test is in the extended tier if it has one of these marks, and otherwise in the core tier:

- `frameworks`: it needs a package beyond the `test` extra. A test gets this mark by itself if it
  uses the fixture `torch` or `v2`, or if its file calls `pytest.importorskip` at the top level.
- `slow`: it cross-compiles, runs under a sanitizer, or is a soak or a test at scale.

`--tier=core` or `--tier=extended` selects one tier. Without the option, pytest runs both.
"""

import functools
import gc
import re
import signal
import time

import pytest
from support import KERNELS, outside, resources, waiting

# A shell starts background jobs with SIGINT ignored, and the scripts that tests interrupt would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--tier", choices=["core", "extended"], help="run only this tier of tests")


def pytest_configure(config):
    if config.getoption("tier") == "core":
        patch = pytest.MonkeyPatch()
        patch.setattr(pytest, "importorskip", refuse_framework)
        config.add_cleanup(patch.undo)


def refuse_framework(name, **_):
    """Without its mark, the test would be skipped in one tier and deselected in the other."""
    pytest.fail(f"The core tier cannot use {name}. Mark the test with @pytest.mark.frameworks.")


@functools.cache
def imports_a_framework(path):
    return bool(re.search(r"^(\w+ = )?pytest\.importorskip\(", path.read_text("utf-8"), re.M))


def pytest_ignore_collect(collection_path, config):
    is_core = config.getoption("tier") == "core"
    if is_core and collection_path.match("test_*.py") and imports_a_framework(collection_path):
        return True
    return None


def tier_of(item):
    is_extended = item.get_closest_marker("frameworks") or item.get_closest_marker("slow")
    return "extended" if is_extended else "core"


@pytest.hookimpl(tryfirst=True)  # so that `-m` sees the marks that are added here
def pytest_collection_modifyitems(config, items):
    for item in items:
        if {"torch", "v2"} & set(item.fixturenames) or imports_a_framework(item.path):
            item.add_marker("frameworks")
    if tier := config.getoption("tier"):
        config.hook.pytest_deselected(items=[item for item in items if tier_of(item) != tier])
        items[:] = [item for item in items if tier_of(item) == tier]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECFEED_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Many tests collect garbage, which takes a second once the frameworks are imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _fresh_counts():
    resources.start_afresh()


def pytest_generate_tests(metafunc):
    if "kernels" in metafunc.fixturenames and not hasattr(metafunc.module, "kernels"):
        metafunc.parametrize("kernels", getattr(metafunc.module, "KERNELS", KERNELS), indirect=True)


@pytest.fixture
def kernels(request, monkeypatch):
    """Runs the test on the portable and the best kernels, or on its module's own `KERNELS`."""
    monkeypatch.setenv("RECFEED_KERNELS", request.param)
    return request.param


@pytest.fixture
def blocked_clock(monkeypatch):
    """For tests with a short `timeout_s`, which only a blocked sample should overrun."""
    monkeypatch.setattr(time, "monotonic", waiting.BlockedClock())


@pytest.fixture(scope="session")
def photos():
    """The paths of real photos."""
    return sorted(outside("photos").glob("*.JPEG"))


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(scope="session")
def v2():
    return pytest.importorskip("torchvision.transforms.v2", reason="needs torchvision")
