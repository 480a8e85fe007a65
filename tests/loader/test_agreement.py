"""Two real ranks agree on each epoch. They meet through a file, and talk over loopback."""

import sys

import pytest
from support import jpegs, write_rec
from support.scripts import run_two_ranks

import recfeed as rf
from recfeed._loader.order.fingerprint import fingerprint

pytest.importorskip("torch", reason="needs PyTorch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

JOIN = """
import itertools, json, os, time
from datetime import timedelta
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
import torch, torch.distributed as dist
import recfeed as rf
from recfeed._loader.order import agreement

rank = int(os.path.basename(os.getcwd()))
store, timeout = dist.FileStore("../store", 2), timedelta(seconds=150)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timeout)
source = rf.open("../a.rec")

def make(data=source, **options):
    return rf.Loader(data, **{"batch_size": 2, "shuffle": True, "workers": 1, **options})
"""

SCRIPTS = (
    JOIN
    + """
def epoch(loader, steps=None):
    labels = []
    for batch in itertools.islice(loader, steps):
        labels += batch.targets.tolist()
        dist.barrier()  # as DDP's backward pass is
    return labels

def peek(loader, batches=1, pause_s=0):
    if rank == 0:
        list(itertools.islice(loader, batches))
        time.sleep(pause_s)

def own_seeds():
    loader = make(seed=42 + rank)
    return [epoch(loader) for _ in range(2)]

def peeks(batches=1, pause_s=0, waits=False, steps=None):
    loader, epochs = make(seed=42), []
    for _ in range(3):
        peek(loader, batches, pause_s)
        peek(loader, batches)
        if waits:
            dist.barrier()
        epochs.append(epoch(loader, steps))
    return epochs

def peeks_before_a_barrier():
    return peeks(waits=True)

def long_peeks():
    return peeks(4, 0.1)

def peeks_and_breaks():
    return peeks(steps=4)

def all_peek():
    loader = make(seed=42)
    time.sleep(0.2 * rank)
    next(iter(loader))
    return [epoch(loader) for _ in range(2)]

def peeks_at_new_loaders():
    loader = make(seed=42)
    return [peek(make(seed=42)) or epoch(loader) for _ in range(3)]

def breaks():
    loader = make(seed=42)
    return [epoch(loader, 3) for _ in range(3)]

def zipped():
    loader = make(seed=42 + rank)
    both = zip(loader, loader)
    pairs = [(a.targets.tolist(), b.targets.tolist(), dist.barrier()) for a, b in both]
    return [sum((pair[side] for pair in pairs), []) for side in (0, 1)]

def made_in_any_order():
    makers = [("train", lambda: make(seed=42)), ("val", lambda: make(source.subset(range(8))))]
    loaders = {name: maker() for name, maker in (makers[::-1] if rank else makers)}
    if rank == 0:
        list(make(shard=None))
    return [epoch(loaders["val"]) and epoch(loaders["train"]) for _ in range(2)]

def resumed():
    loader = make(seed=42 + rank)
    labels, states = epoch(loader, 3), [None, None]
    dist.all_gather_object(states, loader.state_dict())
    assert states[0] == states[1] and states[0]["seed"] == 42
    loader = make(seed=42 + rank)
    loader.load_state_dict(states[0])
    return [labels + epoch(loader), epoch(loader)]

def only_rank_0_resumes():
    loader = make(seed=42)
    first, loader = epoch(loader), loader if rank == 0 else make(seed=42)
    return [first, epoch(loader), epoch(loader)]

def slow_peek_at_other_batches():
    peek(make(batch_size=8), pause_s=0.5)
    return [epoch(make(seed=42))]

def restarted():
    # As new ranks that find their predecessors' store, with rank 0 the last to come.
    dist.barrier()
    agreement._jobs.clear()
    time.sleep(0.3 * (rank == 0))
    return own_seeds()

def refusal(loader):
    try:
        list(loader)
    except rf.ConfigError as error:
        return str(error)

agreement._OTHER_DATA_S = 0.1
results = {name: globals()[name]() for name in NAMES}
dist.barrier()
assert agreement._jobs[0].store.timeout_s == 150  # the group's, and not the store's
agreement._jobs[0].store.timeout_s = 2
results["halves"] = refusal(make(source.subset(range(rank, 24, 2))))
dist.barrier()
results["alone"] = refusal(make(batch_size=3 + rank))
print(json.dumps(results))
dist.barrier()
"""
)
STEPS = {
    **dict.fromkeys(["own_seeds", "peeks", "peeks_before_a_barrier", "long_peeks", "all_peek"]),
    **dict.fromkeys(["peeks_at_new_loaders", "zipped", "made_in_any_order", "resumed"]),
    **dict.fromkeys(["only_rank_0_resumes", "slow_peek_at_other_batches", "restarted"]),
    "peeks_and_breaks": 4,
    "breaks": 3,
}


def expected(folder, rank, epochs, steps=None):
    source = rf.open(folder / "a.rec")
    loader = rf.Loader(source, batch_size=2, shuffle=True, seed=42, shard=(rank, 2), workers=0)
    orders = ([label for _, labels in loader for label in labels.tolist()] for _ in range(epochs))
    return [order[: steps and 2 * steps] for order in orders]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_rec(folder / "a.rec", jpegs(24, 8, 8), range(24))
    return folder, run_two_ranks(folder, SCRIPTS.replace("NAMES", repr(list(STEPS))))


@pytest.mark.parametrize("name", STEPS)
def test_each_rank_gets_its_share_of_rank_0s_epochs(job, name):
    folder, results = job
    for rank, result in enumerate(results):
        assert result[name] == expected(folder, rank, len(result[name]), STEPS[name])


def test_ranks_with_their_own_data_and_loaders_that_run_alone_are_refused(job):
    first, second = job[1]
    assert "other data" in second["halves"]
    assert "1 of the 2 ranks did not begin" in first["alone"]
    assert all("shard=None" in result[name] for result in job[1] for name in ("halves", "alone"))


def test_data_is_known_by_its_samples_and_not_by_its_folder(tmp_path):
    from torch.utils.data import Subset

    class Files(list):
        def __init__(self, folder, numbers):
            super().__init__(numbers)
            self.samples = [(f"{folder}/{number}.jpg", 0) for number in numbers]

    here, there = (rf.open(write_rec(tmp_path / name, jpegs(6))) for name in ("a.rec", "b.rec"))
    files = Files("/a", range(6))
    assert fingerprint(here) == fingerprint(there)
    assert fingerprint(files) == fingerprint(Files("/b", range(6)))
    for part in (here.subset, lambda at: Files("/a", at), lambda at: Subset(files, at)):
        assert fingerprint(part([0, 2, 4])) != fingerprint(part([1, 3, 5]))
