import gc
import signal

import pytest
from support import KERNELS, outside, resources

# A shell starts background jobs with SIGINT ignored, and the scripts that tests interrupt would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
