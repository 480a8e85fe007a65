"""Accidents in worker processes, with rf.Loader and with the torch drop-in."""

import multiprocessing
import os
import pickle
import random
import shutil
import signal
import subprocess
import threading
import traceback

import numpy as np
import psutil
import pytest
from support import assert_same_batches, datasets
from support.datasets import Drawing, Numbers
from support.resources import holdings, no_more_than, workers
from support.scripts import run_script, start_script
from support.waiting import HANG_S, are_blocked, eventually, has_ended, is_blocked

import recfeed as rf
from recfeed._loader.workers import process_pool

TORCH = pytest.param("torch", marks=pytest.mark.frameworks)
FRONTS = ["process", "fork", TORCH]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")


@pytest.fixture(params=FRONTS)
def front(request):
    if request.param == "torch":
        pytest.importorskip("torch", reason="needs PyTorch")
        import recfeed.compat.torch  # noqa: F401
    before = holdings()
    yield request.param
    assert eventually(lambda: no_more_than(before)), (holdings(), before)


def make(front, source, timeout_s=None, count=2, **options):
    if front != "torch":
        return rf.Loader(
            source, batch_size=4, workers=count, isolation=front, timeout_s=timeout_s, **options
        )
    from recfeed.compat.torch import DataLoader

    return DataLoader(source, 4, num_workers=count, timeout=timeout_s or 0, **options)


def in_script(front, source):
    """The same, as source code. With no time limit, a sample that hangs does so for good."""
    if front == "torch":
        name, options = "DataLoader", "num_workers=2"
    else:
        name, options = "Loader", f"workers=2, isolation={front!r}, timeout_s=None"
    module = "recfeed.compat.torch" if front == "torch" else "recfeed"
    return f"from {module} import {name}; loader = {name}({source}, batch_size=4, {options})"


def targets(batches):
    seen = []
    for images, labels in batches:
        assert (np.asarray(images) == np.asarray(labels)[:, None]).all()
        seen += labels.tolist()
    return seen


def failure(loader):
    """The error, without the frames that would keep its loader alive."""
    try:
        targets(loader)
    except rf.SampleError as error:
        return error.with_traceback(None)
    pytest.fail("nothing was raised")


@pytest.mark.parametrize(
    ("accident", "words"),
    [
        (datasets.raise_value_error, "ValueError: the label file is missing"),
        (datasets.raise_unpicklable, "UnpicklableError: it holds a lock"),
        (datasets.raise_stop_iteration, "StopIteration"),
        (datasets.call_sys_exit, "SystemExit: 3"),
    ],
)
def test_an_exception_is_named_with_its_own_traceback(front, accident, words):
    error = failure(make(front, Numbers(bad={13}, accident=accident)))
    assert (error.index, error.stage) == (13, "read")
    assert f"sample 13: Numbers.__getitem__ raised {words}" in str(error)
    assert f"in {accident.__name__}" in error.traceback
    assert "self.accident()" in "".join(traceback.format_exception(error))


@pytest.mark.parametrize(
    ("accident", "words"),
    [
        (datasets.segfault, "SIGSEGV"),
        (datasets.abort, "SIGABRT"),
        (datasets.exit_at_once, "status 7"),
    ],
)
def test_a_crash_is_tried_once_more_and_named(front, accident, words, tmp_path):
    def counted():
        with open(tmp_path / "tries", "a") as file:
            file.write("x")
        accident()

    batches = iter(make(front, Numbers(bad={5}, accident=counted)))
    error = failure(batches)
    assert (error.index, error.stage, words in str(error)) == (5, "worker", True)
    assert (tmp_path / "tries").read_text() == "xx"
    assert targets(batches) == list(range(8, 24))


@pytest.mark.parametrize("accident", [datasets.hang, datasets.hang_holding_the_gil])
@pytest.mark.usefixtures("blocked_clock")
def test_a_hang_is_named_and_its_worker_replaced(front, accident):
    batches = iter(make(front, Numbers(bad={5}, accident=accident), timeout_s=0.5))
    error = failure(batches)
    assert (error.index, "within 0.5 s" in str(error)) == (5, True)
    assert targets(batches) == list(range(8, 24))


@pytest.mark.usefixtures("blocked_clock")
def test_the_limit_is_for_one_sample_and_not_for_a_batch(front):
    assert targets(make(front, Numbers(4, delay_s=0.2), timeout_s=0.5)) == [0, 1, 2, 3]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("accident", [datasets.raise_stop_iteration, datasets.abort])
def test_on_error_gets_past_it(front, accident, on_error):
    loader = make(front, Numbers(bad={5, 6}, accident=accident), on_error=on_error)
    with pytest.warns(rf.DataWarning, match="sample 5"):
        seen = targets(loader)
    assert set(seen) == set(range(24)) - {5, 6}
    assert len(seen) == (22 if on_error == "skip" else 24)
    assert sorted(error.index for error in loader.errors) == [5, 6]


def test_a_crash_in_collating_names_the_batch(front):
    def collate(samples):
        return datasets.abort() if samples[0][1] == 4 else len(samples)

    batches = iter(
        make(front, Numbers(12), **{"collate_fn" if front == "torch" else "collate": collate})
    )
    assert next(batches) == 4
    with pytest.raises(rf.RecfeedError, match="samples 4, 5, 6, 7.*collating.*SIGABRT"):
        next(batches)
    assert list(batches) == [4]


@pytest.mark.parametrize("front", ["fork"], indirect=True)
@pytest.mark.usefixtures("blocked_clock")
def test_only_a_second_stall_between_samples_costs_the_batch(front, tmp_path):
    def collate(samples):
        first = samples[0][1]
        if first == 4 or not (tmp_path / "stalled").exists():
            (tmp_path / "stalled").touch()
            datasets.hang()
        return first

    batches = iter(make(front, Numbers(8), timeout_s=0.5, count=1, collate=collate))
    assert next(batches) == 0
    with pytest.raises(rf.RecfeedError, match="samples 4, 5, 6, 7.*collating.*no result within"):
        next(batches)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.usefixtures("blocked_clock")
def test_killed_workers_leave_the_batches_as_they_were(front, how):
    def epoch(kills):
        options = {"timeout_s": 0.5} if how == signal.SIGSTOP else {}
        if front == "torch":
            options["generator"] = pytest.importorskip("torch").Generator().manual_seed(0)
        batches = []
        for step, (images, draws) in enumerate(
            make(front, Drawing(120, delay_s=0.002), shuffle=True, **options)
        ):
            batches.append(rf.Batch(np.asarray(images), np.asarray(draws), step))
            if step in kills:
                random.choice(workers()).send_signal(how)
        return batches

    assert_same_batches(epoch({2, 11, 20} if how == signal.SIGKILL else {9}), epoch(()))


@pytest.mark.parametrize("front", ["process", TORCH], indirect=True)
def test_workers_that_cannot_start_are_an_error(front):
    class Unwelcome(Numbers):
        def __setstate__(self, state):
            raise OSError("no database here")

    def refuse(worker):
        raise OSError("no database here")

    loader = make(front, Unwelcome(), **({"worker_init_fn": refuse} if front == "torch" else {}))
    for _ in range(2):
        with pytest.raises(rf.ConfigError, match="cannot start.*no database here"):
            list(loader)


@pytest.mark.fallbacks
def test_ctrl_c_is_heard_while_a_sample_hangs_and_the_loader_goes_on(front, tmp_path):
    process = start_script(
        tmp_path,
        f"""
        import os
        from support import datasets
        def accident():
            if not os.path.exists("stuck"):
                open("stuck", "w").close()
                datasets.hang()
        {in_script(front, "datasets.Numbers(bad={5}, accident=accident)")}
        try:
            list(loader)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(sum(len(labels) for _, labels in loader))
        """,
        start_new_session=True,
    )
    try:
        assert eventually((tmp_path / "stuck").exists)
        assert eventually(lambda: is_blocked(process.pid))
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=HANG_S) == ("interrupted\n24\n", "")
    finally:
        process.kill()


@pytest.mark.fallbacks
def test_workers_die_with_their_parent_even_inside_a_sample(front, tmp_path):
    process = start_script(
        tmp_path,
        f"""
        import os
        from support import datasets
        def accident():
            open(f"stuck{{os.getpid()}}", "w").close()
            datasets.hang_holding_the_gil()
        {in_script(front, "datasets.Numbers(bad={1, 9, 5, 13}, accident=accident)")}
        list(loader)
        """,
    )
    try:
        assert eventually(lambda: list(tmp_path.glob("stuck*")))
        assert eventually(lambda: is_blocked(process.pid))  # so it has started both workers
        children = psutil.Process(process.pid).children()
    finally:
        process.kill()
    assert len(children) == 2
    assert eventually(lambda: all(has_ended(child.pid) for child in children))
    process.communicate()


def test_a_script_ends_cleanly_with_its_loader_running(front, tmp_path):
    text = f"""
        from support import datasets
        {in_script(front, "datasets.Numbers(bad={9}, accident=datasets.hang)")}
        batches = iter(loader)
        print(next(batches)[1].tolist())
    """
    assert start_script(tmp_path, text).communicate(timeout=HANG_S) == ("[0, 1, 2, 3]\n", "")


@pytest.mark.usefixtures("blocked_clock")
def test_breaking_out_200_times_piles_nothing_up(front):
    before = holdings()
    loader = make(front, Numbers(400), **({"persistent_workers": True} if front == "torch" else {}))
    counts = []
    for turn in range(200):
        for batch in loader:
            assert targets([batch]) == [0, 1, 2, 3]
            break
        if turn in (20, 199):
            counts.append(holdings())
    assert counts[1][:2] == counts[0][:2]
    assert counts[1][2] <= counts[0][2] + 2  # one may be on its way
    assert counts[1][3] < before[3] + 30


@pytest.mark.fallbacks
def test_every_batch_can_be_kept_with_few_descriptors(front, tmp_path):
    text = f"""
        import resource
        from support import datasets, resources
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        {in_script(front, "datasets.Numbers(2400)")}
        kept = list(loader)
        assert resources.holdings()[3] < 200
        del loader
        print(len(kept), all((images == labels[:, None]).all() for images, labels in kept))
    """
    assert run_script(tmp_path, text) == "600 True"


def test_a_tiny_dev_shm_is_enough(front, tmp_path):
    prefix = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@"',
        "sh",
    ]
    if (
        not shutil.which("unshare")
        or subprocess.run([*prefix, "true"], capture_output=True).returncode
    ):
        pytest.skip("needs a mount namespace of its own")
    text = f"""
        import shutil
        from support import datasets
        assert shutil.disk_usage("/dev/shm").total == 1 << 20
        {in_script(front, "datasets.Numbers(24, 500_000)")}
        print(sum(int(images[:, -1].sum()) for images, _ in loader))
    """
    assert run_script(tmp_path, text, prefix) == str(sum(range(24)))


@pytest.mark.parametrize("isolation", ["thread", "fork"])
def test_closing_from_another_thread_ends_a_wait(isolation, tmp_path):
    entered, released, consumer = tmp_path / "in", tmp_path / "out", threading.get_native_id()

    def block():
        entered.touch()
        eventually(released.exists)
        entered.unlink()

    def close_during_the_wait():
        eventually(lambda: entered.exists() and are_blocked([consumer]))
        loader.close()

    source = Numbers(64, bad={0}, accident=block)
    loader = rf.Loader(source, batch_size=64, workers=1, isolation=isolation)
    batches = iter(loader)
    closer = threading.Thread(target=close_during_the_wait)
    closer.start()
    with pytest.raises(rf.RecfeedError, match="closed while it waited"):
        next(batches)
    assert entered.exists(), "the wait ended only with the sample"
    released.touch()
    closer.join()
    assert next(batches).targets.tolist() == list(range(64))
    loader.close()


@pytest.mark.parametrize("front", ["fork", TORCH], indirect=True)
def test_breaking_out_leaves_a_shared_lock_free_and_a_queue_whole(front, tmp_path, monkeypatch):
    # On a busy machine the worker may need far longer to leave than it is given.
    monkeypatch.setattr(process_pool, "_LEAVING_S", 100 * process_pool._LEAVING_S)
    context = multiprocessing.get_context("fork")
    lock, queue = context.Lock(), context.Queue()
    entered, breaking, consumer = tmp_path / "in", tmp_path / "breaking", os.getpid()

    def guarded():
        """It holds the lock until the consumer has broken out, and waits for it to leave."""
        with lock:
            queue.put("in")
            entered.touch()
            eventually(lambda: breaking.exists() and are_blocked([consumer]))
            queue.put("out")

    loader = make(front, Numbers(bad={4}, accident=guarded), count=1)
    for _ in loader:
        assert eventually(entered.exists)
        breaking.touch()
        break
    del loader
    assert lock.acquire(block=False)
    told = []
    while not queue.empty():
        told.append(queue.get())
    assert told == ["in", "out"]
    queue.close()


@pytest.mark.fallbacks
def test_what_a_crashed_worker_started_is_ended(front, tmp_path):
    def start_and_crash():
        helper = subprocess.Popen(["sleep", str(2 * HANG_S)])
        (tmp_path / str(helper.pid)).touch()
        datasets.abort()

    assert failure(make(front, Numbers(bad={5}, accident=start_and_crash), count=1)).index == 5
    assert len(list(tmp_path.iterdir())) == 2
    assert eventually(lambda: all(has_ended(int(path.name)) for path in tmp_path.iterdir()))


def test_ctrl_c_while_workers_start_is_heard_and_leaves_nothing(front, monkeypatch):
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        signal.raise_signal(signal.SIGINT)

    loaders = [make(front, Numbers()), rf.Loader(Numbers(), batch_size=4, isolation="thread")]
    for loader in loaders:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(threading.Thread, "start", interrupted)
            iter(loader)
        assert targets(loader) == list(range(24))


def test_ctrl_c_inside_a_fork_is_not_swallowed(tmp_path):
    text = """
        import os, signal, threading, recfeed as rf
        from support import datasets, resources
        threading.Thread(target=threading.Event().wait, daemon=True).start()  # it gets the signal
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        def interrupt():
            os.kill(os.getpid(), signal.SIGINT)
            os.read(reader, 1)  # until the signal has arrived
        os.register_at_fork(after_in_parent=interrupt)
        try:
            iter(rf.Loader(datasets.Numbers(), batch_size=4, workers=1, isolation="fork"))
        except KeyboardInterrupt:
            print("heard", len(resources.workers()))
    """
    assert run_script(tmp_path, text) == "heard 0"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.frameworks
def test_the_scripts_own_processes_still_hear_ctrl_c(method, tmp_path):
    pytest.importorskip("torch", reason="needs PyTorch")
    text = f"""
        import multiprocessing, signal
        def show():
            print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        if __name__ == "__main__":
            from recfeed.compat.torch import DataLoader
            multiprocessing.set_start_method({method!r})
            lock = multiprocessing.Lock()  # or starting its tracker would clear the mask
            assert len(list(DataLoader(range(4), num_workers=1))) == 4
            process = multiprocessing.Process(target=show)
            process.start()
            process.join()
    """
    assert run_script(tmp_path, text) == "set()"


def test_a_copy_of_a_running_loader_has_workers_of_its_own():
    before = holdings()
    with rf.Loader(Numbers(), batch_size=4, shuffle=True, workers=1, isolation="fork") as loader:
        list(loader)
        copied = pickle.loads(pickle.dumps(loader))
        assert targets(copied) == targets(loader)
        del copied
    assert eventually(lambda: no_more_than(before))
