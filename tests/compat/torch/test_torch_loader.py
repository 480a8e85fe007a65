"""The drop-in against torch's own loader."""

import inspect
import os
import pickle
import random
import traceback
import warnings

import numpy as np
import pytest
from support import datasets
from support.datasets import Numbers
from support.resources import workers
from support.scripts import run_script
from support.waiting import eventually

import recfeed as rf

torch = pytest.importorskip("torch", reason="needs PyTorch")
data = torch.utils.data

from recfeed.compat.torch import DataLoader  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork", "ignore:This DataLoader will create", "ignore:.*pin_memory"
)


class Random(data.Dataset):
    offset = 0

    def __len__(self):
        return 22

    def __getitem__(self, index):
        info = data.get_worker_info()
        return {
            "image": torch.rand(3, 40, 40) + self.offset,
            "draws": (random.random(), np.random.rand(2)),
            "name": f"n{index}",
            "worker": [info.id, info.num_workers, info.seed, info.dataset is self] if info else [],
        }


class Batched(Random):
    def __getitems__(self, indices):
        return [(index, len(indices)) for index in indices]


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        number = info.id if info else 0
        return ((number, i, torch.rand(1)) for i in range(3 + 7 * number))


def shift(worker):
    data.get_worker_info().dataset.offset = 10 * worker
    np.random.seed(worker)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert got.dtype == expected.dtype
        assert torch.equal(got, expected)
    elif isinstance(expected, (dict, list, tuple)):
        assert len(got) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(got[key], expected[key])
    else:
        np.testing.assert_equal(got, expected)


CASES = {
    "in order": lambda: {"batch_size": 4},
    "shuffled": lambda: {"batch_size": 4, "shuffle": True, "drop_last": True, "pin_memory": True},
    "generator": lambda: {
        "batch_size": 5,
        "shuffle": True,
        "generator": torch.Generator().manual_seed(3),
    },
    "weighted": lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(22), 30)},
    "distributed": lambda: {"batch_size": 4, "sampler": data.DistributedSampler(range(22), 2, 1)},
    "batch sampler": lambda: {"batch_sampler": [[3, 1], [4], [1, 5, 9]]},
    "no batching": lambda: {"batch_size": None, "shuffle": True},
    "own collate": lambda: {"batch_size": 3, "collate_fn": lambda s: (s, data.default_collate(s))},
    "getitems": lambda: {"dataset": data.Subset(Batched(), range(3, 20)), "batch_size": 4},
    "tensors": lambda: {
        "dataset": data.TensorDataset(torch.rand(9, 70, 99).half(), torch.arange(9)),
        "batch_size": 6,
    },
    "keys": lambda: {"dataset": {"a": 1, "b": 2}, "sampler": ["b", "a", "b"], "batch_size": 2},
    "stream": lambda: {"dataset": Stream(), "batch_size": 2},
    "stream, whole batches": lambda: {"dataset": Stream(), "batch_size": 2, "drop_last": True},
    "stream, no batching": lambda: {"dataset": Stream(), "batch_size": None},
    "pipe": lambda: {
        "dataset": data.datapipes.iter.IterableWrapper(range(20)).shuffle().sharding_filter(),
        "batch_size": 3,
        "shuffle": True,
    },
}
WORKERS = {
    "none": {},
    "three": {"num_workers": 3, "worker_init_fn": None, "prefetch_factor": 1},
    "persistent": {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 4},
}


def two_epochs(kind, case, **more):
    torch.manual_seed(1), random.seed(2), np.random.seed(3)
    loader = kind(**{"dataset": Random(), **CASES[case](), **more})
    return [list(loader), list(loader), torch.rand(1)]


@pytest.mark.parametrize("crew", WORKERS)
@pytest.mark.parametrize("case", CASES)
def test_batches_and_draws_are_torchs(case, crew):
    assert_same(
        two_epochs(DataLoader, case, **WORKERS[crew]),
        two_epochs(data.DataLoader, case, **WORKERS[crew]),
    )


def test_worker_init_fn_runs_after_the_seeding():
    options = {"num_workers": 2, "worker_init_fn": shift}
    assert_same(
        two_epochs(DataLoader, "shuffled", **options),
        two_epochs(data.DataLoader, "shuffled", **options),
    )


@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_other_ways_of_starting_workers(tmp_path, context):
    text = f"""
        import torch, multiprocessing
        from recfeed.compat.torch import DataLoader
        class Counted(list):
            def __getitem__(self, index):
                self.count.value += 1
                return torch.full((20_000,), index)
        if __name__ == "__main__":
            dataset = Counted(range(6))
            dataset.count = multiprocessing.get_context({context!r}).Value("i")
            loader = DataLoader(dataset, 3, num_workers=1, multiprocessing_context={context!r})
            print([batch[:, -1].tolist() for batch in loader], dataset.count.value)
    """
    assert run_script(tmp_path, text) == "[[0, 1, 2], [3, 4, 5]] 6"


def test_it_is_a_dataloader_with_torchs_arguments_and_attributes():
    theirs, ours = (
        inspect.signature(kind.__init__).parameters for kind in (data.DataLoader, DataLoader)
    )
    assert [(p.name, p.default, p.kind) for p in ours.values()][: len(theirs)] == [
        (p.name, p.default, p.kind) for p in theirs.values()
    ]
    dataset = Random()
    loader, stock = (kind(dataset, 4, num_workers=2) for kind in (DataLoader, data.DataLoader))
    assert isinstance(loader, data.DataLoader)
    assert type(DataLoader[dict](dataset)) is DataLoader
    assert len(loader) == len(iter(loader)) == len(pickle.loads(pickle.dumps(loader))) == 6
    for name in theirs.keys() - {"self", "shuffle", "sampler", "batch_sampler"}:
        assert getattr(loader, name) == getattr(stock, name)
    with pytest.raises(rf.ConfigError, match="Did you mean 'num_workers'"):
        DataLoader(dataset, num_worker=2)
    with pytest.raises(rf.ConfigError, match="sampler.*shuffle"):
        DataLoader(dataset, shuffle=True, sampler=[0])
    with pytest.raises(rf.ConfigError, match="collate_fn='pad' must be a function"):
        DataLoader(dataset, collate_fn="pad")
    with pytest.raises(rf.ConfigError, match="on_error.*IterableDataset"):
        DataLoader(Stream(), on_error="skip")


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_last_as_long_as_torchs(persistent):
    class Changing(Random):
        def __getitem__(self, index):
            return self.offset, os.getpid()

    loader = DataLoader(Changing(), 22, num_workers=1, persistent_workers=persistent)
    ((_, first),) = loader
    assert len(workers()) == persistent
    loader.dataset.offset = 1
    ((offsets, second),) = loader
    assert (bool(first[0] == second[0]), int(offsets[0])) == (persistent, 0 if persistent else 1)


def test_out_of_order_batches_pass_a_slow_one(tmp_path):
    overtaken, firsts = tmp_path / "overtaken", []
    source = Numbers(bad={0}, accident=lambda: eventually(overtaken.exists))
    for _, labels in DataLoader(source, 2, num_workers=2, in_order=False):
        firsts.append(int(labels[0]))
        overtaken.touch()
    assert firsts[0] != 0
    assert sorted(firsts) == list(range(0, 24, 2))


class OwnError(KeyError):
    pass


@pytest.mark.parametrize("count", [0, 1])
def test_an_error_is_also_of_the_kind_that_was_raised(count):
    def accident():
        raise OwnError("missing")

    with pytest.raises(OwnError, match="^sample 3: .*missing") as raised:
        list(DataLoader(Numbers(bad={3}, accident=accident), num_workers=count))
    assert pickle.loads(pickle.dumps(raised.value)).index == 3
    with pytest.raises(rf.SampleError, match="sample 3: .*StopIteration"):
        list(
            DataLoader(Numbers(bad={3}, accident=datasets.raise_stop_iteration), num_workers=count)
        )


@pytest.mark.parametrize("count", [0, 1])
def test_unequal_shapes_name_the_field_and_both_samples(count):
    samples = [{"x": torch.zeros(2 + (i == 5))} for i in range(8)]
    with pytest.raises(
        RuntimeError,
        match=r"sample\['x'\]: sample 4 has shape \(2,\).*sample 5 has shape \(3,\).*collate_fn",
    ):
        list(DataLoader(samples, 4, num_workers=count))


def test_a_bad_sample_behind_getitems_is_found():
    class Together(Numbers):
        def __getitems__(self, indices):
            return [self[index] for index in indices]

    for accident in (datasets.raise_value_error, datasets.abort):
        loader = DataLoader(
            Together(8, bad={6}, accident=accident), 4, num_workers=1, on_error="skip"
        )
        with pytest.warns(rf.DataWarning, match="sample 6"):
            assert [labels.tolist() for _, labels in loader] == [[0, 1, 2, 3], [4, 5, 7]]


def test_a_stream_that_raises_or_dies_says_so():
    class Failing(data.IterableDataset):
        def __init__(self, accident):
            self.accident = accident

        def __iter__(self):
            yield 1
            self.accident()

    with pytest.raises(ValueError, match="Failing.__iter__ raised ValueError"):
        list(DataLoader(Failing(datasets.raise_value_error), num_workers=1))
    loader = DataLoader(Failing(datasets.abort), num_workers=1, persistent_workers=True)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="worker 0 was killed by SIGABRT in Failing"):
            list(loader)


def test_pairs_of_unequal_size_from_a_global_table_with_few_descriptors(tmp_path):
    text = """
        import resource, torch
        from recfeed.compat.torch import DataLoader
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        TABLE = {i: torch.full((3, 70 + i, 90), float(i)) for i in range(50)}
        class Pairs(torch.utils.data.Dataset):
            def __len__(self):
                return 600
            def __getitem__(self, i):
                return [TABLE[i % 50], TABLE[i % 7]], i
        def collate(samples):
            return [pair for pair, _ in samples], torch.tensor([value for _, value in samples])
        kept = list(DataLoader(Pairs(), 200, num_workers=1, collate_fn=collate, pin_memory=True))
        seen = [(a, b, int(i)) for pairs, values in kept for (a, b), i in zip(pairs, values)]
        print(sum(a.equal(TABLE[i % 50]) and b.equal(TABLE[i % 7]) for a, b, i in seen))
    """
    assert run_script(tmp_path, text) == "600"


def test_a_batch_that_the_worker_keeps_is_not_overwritten():
    kept = []

    def collate(samples):
        kept.append(data.default_collate(samples)[0])
        return kept[0], kept[-1]

    for step, (first, last) in enumerate(
        DataLoader(Numbers(80), 4, num_workers=1, collate_fn=collate)
    ):
        assert (first[:, 0].tolist(), int(last[0, 0])) == ([0, 1, 2, 3], 4 * step)


def test_a_long_wait_with_no_timeout_names_the_sample(monkeypatch, tmp_path):
    monkeypatch.setattr("recfeed.compat.torch._iterators._PATIENCE_S", 0.1)
    entered, warned, heard = tmp_path / "entered", tmp_path / "warned", []

    def block():
        entered.touch()
        eventually(warned.exists)

    def hear(warning, *_):
        heard.append(warning)
        warned.touch()

    batches = iter(DataLoader(Numbers(4, bad={2}, accident=block), 4, num_workers=1))
    assert eventually(entered.exists)
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = hear
        assert len(list(batches)) == 1
    assert [type(warning) for warning in heard] == [UserWarning]
    assert "for sample 2, and goes on waiting" in str(heard[0])


def test_a_view_travels_without_the_tensor_that_it_is_of():
    table = torch.arange(1_000_000)

    class Views(Random):
        def __getitem__(self, index):
            return table[index:index], index.untyped_storage().nbytes(), index

    loader = DataLoader(Views(), None, sampler=table[5:7], num_workers=1)
    got = [(e.shape, e.dtype, e.untyped_storage().nbytes(), n, int(i)) for e, n, i in loader]
    assert got == [((0,), torch.int64, 0, 8, index) for index in (5, 6)]


def test_a_nested_class_and_persistent_workers_in_a_forked_trainer(tmp_path):
    text = """
        import os, signal
        from recfeed.compat.torch import DataLoader
        class Outer:
            class Batch(list):
                pass
        loader = DataLoader(
            range(4), 2, num_workers=1, collate_fn=Outer.Batch, persistent_workers=True
        )
        print([type(batch) is Outer.Batch for batch in loader], flush=True)
        if not os.fork():
            signal.alarm(60)
            print(list(loader), flush=True)
            os._exit(0)
        os.wait()
        print(list(loader))
    """
    assert run_script(tmp_path, text).splitlines() == ["[True, True]", *["[[0, 1], [2, 3]]"] * 2]


@pytest.mark.parametrize("crew", WORKERS)
def test_two_iterators_at_once_are_torchs(crew):
    def pairs(kind):
        torch.manual_seed(1), random.seed(2), np.random.seed(3)
        loader = kind(Random(), 4, shuffle=True, **WORKERS[crew])
        return list(zip(loader, loader, strict=False))

    assert_same(pairs(DataLoader), pairs(data.DataLoader))


def test_pillows_syntax_error_keeps_its_message_in_a_traceback():
    def accident():
        raise SyntaxError("broken PNG file")

    with pytest.raises(SyntaxError) as raised:
        list(DataLoader(Numbers(bad={3}, accident=accident)))
    assert "sample 3: Numbers.__getitem__" in traceback.format_exception_only(raised.value)[-1]
