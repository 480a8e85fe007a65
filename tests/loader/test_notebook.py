"""In a real Jupyter kernel."""

import pytest
from support.jupyter import Kernel
from support.waiting import are_blocked, eventually

pytestmark = pytest.mark.frameworks

DEFINITIONS = """
import ctypes, os, time
import numpy as np
import recfeed as rf

TABLE = {i: np.full((200, 200, 3), i, np.uint8) for i in range(8)}

class Cells:
    def __init__(self, accident=None):
        self.accident = accident

    def __len__(self):
        return len(TABLE)

    def __getitem__(self, index):
        if index == 5 and self.accident:
            self.accident()
        return TABLE[index], index

def hang_once():
    if not os.path.exists("stuck"):
        open("stuck", "w").close()
        time.sleep(3600)

def firsts(loader):
    return [int(value) for images, _ in loader for value in images[:, 0, 0, 0]]
"""
LOADERS = {
    "loader": "rf.Loader({}, [lambda x: x + 1], batch_size=4, workers=2, dtype='uint8', "
    "timeout_s=None)",
    "drop-in": "DataLoader({}, 4, num_workers=2, "
    "collate_fn=lambda s: (np.stack([*zip(*s)][0]) + 1, 0))",
}
EXPECTED = "[1, 2, 3, 4, 5, 6, 7, 8]"


@pytest.fixture(scope="module", params=LOADERS)
def notebook(request, tmp_path_factory):
    if request.param == "drop-in":
        pytest.importorskip("torch", reason="needs PyTorch")
    kernel = Kernel(tmp_path_factory.mktemp("notebook"))
    try:
        kernel.run(
            DEFINITIONS
            + "from recfeed.compat.torch import DataLoader" * (request.param == "drop-in")
        )
        yield kernel, LOADERS[request.param].format
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel(now=True)


def test_a_cell_can_be_run_twenty_times_and_leaves_nothing_behind(notebook):
    kernel, loader = notebook
    counts = []
    for _ in range(20):
        assert (
            kernel.run(f"loader = {loader('Cells()')}\nseen = firsts(loader)", "seen") == EXPECTED
        )
        counts.append(
            (len(kernel.process.children()), kernel.process.num_threads(), kernel.process.num_fds())
        )
    assert all(last <= first + 1 for first, last in zip(counts[2], counts[-1], strict=True))
    kernel.run("del loader")
    assert kernel.process.children() == []
    assert not any(
        "recfeed" in area.path for area in kernel.process.memory_maps() if "memfd" in area.path
    )


def test_an_interrupt_is_heard_while_a_sample_hangs(notebook):
    kernel, loader = notebook
    kernel.start(f"loader = {loader('Cells(hang_once)')}\nfirsts(loader)")
    assert eventually((kernel.folder / "stuck").exists)
    assert eventually(lambda: are_blocked([kernel.process.pid]))
    kernel.manager.interrupt_kernel()
    assert kernel.reply()["ename"] == "KeyboardInterrupt"
    assert kernel.run("seen = firsts(loader)", "seen") == EXPECTED


@pytest.mark.parametrize(
    ("accident", "words"), [("ctypes.string_at(0)", "SIGSEGV"), ("1 / 0", "self.accident()")]
)
def test_a_failing_sample_is_an_exception_and_the_kernel_lives(notebook, accident, words):
    kernel, loader = notebook
    kernel.start(f"firsts({loader(f'Cells(lambda: {accident})')})")
    reply = kernel.reply()
    assert (reply["ename"], "sample 5" in reply["evalue"]) == ("SampleError", True)
    assert words in "\n".join(reply["traceback"])
    assert kernel.run("", "len(TABLE)") == "8"
