"""What workers get of the user's data: tables, long lists and open files."""

import importlib.util
import json
import os
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import encode, write_rec
from support.datasets import Numbers
from support.resources import workers
from support.scripts import run_script

import recfeed as rf

FRONTS = ["process", "fork", pytest.param("torch", marks=pytest.mark.frameworks)]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")

PAIRS = """
class Pairs:
    def __len__(self):
        return 12

    def __getitem__(self, i):
        return [look_up(i), look_up(11 - i)], float(i)

def look_up(i):
    return {table}.get(i, np.zeros(0))

def collate(samples):
    return [pair for pair, _ in samples], [value for _, value in samples]
"""
FILL = "{table}.update({{i: np.full((i + 1, 50), i) for i in range(12)}})\n"
CHECK = """
import recfeed as rf
for pairs, values in rf.Loader(Pairs(), batch_size=4, workers=1, collate=collate):
    for (a, b), i in zip(pairs, values):
        assert a.shape == (i + 1, 50) and (a == i).all() and (b == 11 - i).all()
        print(int(i), end="")
"""
NUMPY, EMPTY = "import numpy as np\n", "TABLE = {}\n"
OWN, THEIRS = {"table": "TABLE"}, {"table": "tables.TABLE"}
IMPORT_ALL = "import tables\nfrom tables import Pairs, collate\n"


@pytest.mark.parametrize(
    ("module", "main"),
    [
        pytest.param("", EMPTY + FILL.format(**OWN) + PAIRS.format(**OWN), id="in main"),
        pytest.param(
            EMPTY + FILL.format(**OWN) + PAIRS.format(**OWN), IMPORT_ALL, id="in a module"
        ),
        pytest.param(
            EMPTY + PAIRS.format(**OWN),
            IMPORT_ALL + FILL.format(**THEIRS),
            id="filled after import",
        ),
        pytest.param(
            EMPTY,
            "import tables\n" + PAIRS.format(**THEIRS) + FILL.format(**THEIRS),
            id="named from main",
        ),
        pytest.param(
            "TABLE = None\n" + PAIRS.format(**OWN),
            IMPORT_ALL + "tables.TABLE = {}\n" + FILL.format(**THEIRS),
            id="bound after import",
        ),
        pytest.param(
            PAIRS.format(table="Pairs.table"),
            IMPORT_ALL + "Pairs.table = {}\n" + FILL.format(table="Pairs.table"),
            id="on the class",
        ),
        pytest.param(
            EMPTY,
            "import tables\n"
            + FILL.format(**THEIRS)
            + PAIRS.format(table="__import__('tables').TABLE"),
            id="imported in the function",
        ),
        pytest.param(
            EMPTY
            + PAIRS.format(table="table").replace("def look_up(i)", "def look_up(i, table=TABLE)"),
            IMPORT_ALL + FILL.format(**THEIRS),
            id="as a default argument",
        ),
        pytest.param(
            PAIRS.format(table="{}"),
            IMPORT_ALL
            + EMPTY
            + FILL.format(**OWN)
            + "Pairs.__getitem__ = lambda self, i: ([TABLE[i], TABLE[11 - i]], float(i))\n",
            id="by a replaced method",
        ),
    ],
)
def test_pairs_of_unequal_size_come_from_a_global_table(tmp_path, module, main):
    (tmp_path / "tables.py").write_text(NUMPY + module)
    assert run_script(tmp_path, NUMPY + main + CHECK) == "01234567891011"


def test_a_global_that_cannot_be_sent_is_refused_unless_import_makes_it(tmp_path):
    (tmp_path / "tables.py").write_text(
        "import threading\nLOCK = threading.Lock()\nSTREAM = None\n"
        "def read(image):\n    with LOCK:\n        return next(STREAM or iter([1]))\n"
    )
    text = """
        import numpy as np, recfeed as rf, tables
        def load():
            images = [np.ones((1, 1, 1), np.uint8)]
            return next(iter(rf.Loader(images, [tables.read], batch_size=1, workers=1)))
        print(load())
        tables.STREAM = (i for i in [2])
        try:
            load()
        except rf.ConfigError as error:
            print(error)
    """
    first, second = run_script(tmp_path, text).splitlines()
    assert first == "[1]"
    assert "tables.STREAM is a generator" in second
    assert "isolation='fork'" in second


def test_an_attribute_that_cannot_be_sent_is_named_and_fork_takes_it():
    source = Numbers(4)
    source.inner = Numbers()
    source.inner.guard = threading.Lock()
    with pytest.raises(
        rf.ConfigError, match=r"Numbers\.inner\.guard cannot be sent.*isolation='fork'"
    ):
        iter(rf.Loader(source, batch_size=4))
    assert next(iter(rf.Loader(source, batch_size=4, isolation="fork"))).targets.tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_a_module_loaded_from_a_path_goes_by_value(tmp_path, monkeypatch):
    (tmp_path / "x.py").write_text(
        "OFFSET = 0\nclass Data(list):\n    def __getitem__(self, i):\n        return i + OFFSET\n"
    )
    spec = importlib.util.spec_from_file_location("found_nowhere", tmp_path / "x.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    module.OFFSET = 10
    assert next(iter(rf.Loader(module.Data([0, 0]), batch_size=2, workers=1))).tolist() == [10, 11]


def test_a_module_that_loads_as_it_is_imported_does_not_breed_workers(tmp_path):
    (tmp_path / "eager.py").write_text(
        "import recfeed as rf\nclass Data(list): pass\n"
        "BATCH = next(iter(rf.Loader(Data([1]), batch_size=1, workers=1)))\n"
    )
    text = """
        try:
            import eager
        except ValueError as error:
            print(error)
    """
    assert "as it is imported" in run_script(tmp_path, text)


def test_pillows_settings_reach_the_workers(monkeypatch):
    from PIL import ImageFile

    class Setting(list):
        def __getitem__(self, index):
            return ImageFile.LOAD_TRUNCATED_IMAGES

    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert next(iter(rf.Loader(Setting([0]), batch_size=1, workers=1))).tolist() == [True]


def private_mb():
    return max(worker.memory_full_info().uss for worker in workers()) / 2**20


class Table:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return float(self.rows[index].sum())


@pytest.mark.parametrize("kind", ["one array", "small arrays", "strided", "mapped file"])
@pytest.mark.slow
def test_a_table_of_arrays_is_not_copied_for_each_worker(kind, tmp_path):
    rows = np.arange(2000, dtype=np.float32)[:, None] * np.ones(25_000, np.float32)  # 200 MB
    if kind == "mapped file":
        np.save(tmp_path / "table.npy", rows)
        table = np.load(tmp_path / "table.npy", mmap_mode="r")[:, 1:]
        assert table.sum() > 0  # so that the pages are not one worker's alone
    else:
        table = {"one array": rows, "small arrays": dict(enumerate(rows)), "strided": rows[:, 1:]}[
            kind
        ]
    with rf.Loader(Table(table), batch_size=100, workers=2) as loader:
        sums = np.concatenate(list(loader))
        assert private_mb() < 80
    np.testing.assert_allclose(sums, np.arange(2000) * len(table[0]), rtol=1e-5)


def test_tensors_keep_their_values_and_their_layout(torch):
    from recfeed._loader.workers.tensors import reduce_tensor

    base = torch.arange(120.0).view(2, 3, 4, 5)
    tensors = [
        base,
        base.to(memory_format=torch.channels_last),
        base[1, :, ::2],
        base.bfloat16(),
        base > 9,
    ]
    tensors += [
        torch.tensor(3),
        torch.nn.Parameter(base),
        base[:, :1, :1, :1].expand(2, 3, 4, 5),
        base[0, 0, :1, 0],
    ]
    for tensor in tensors:
        rebuild, arguments = reduce_tensor(tensor)
        copy = rebuild(*arguments)
        assert (type(copy), copy.dtype, copy.requires_grad) == (
            type(tensor),
            tensor.dtype,
            tensor.requires_grad,
        )
        assert torch.equal(copy, tensor)
    rebuild, arguments = reduce_tensor(tensors[1])
    assert rebuild(*arguments).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.fallbacks
def test_what_a_worker_writes_to_a_table_stays_its_own():
    class Writing(Table):
        def __getitem__(self, index):
            self.rows[index] += 1
            return self.rows[index, 0]

    source = Writing(np.zeros((4, 1000)))
    with rf.Loader(source, batch_size=4, workers=1) as loader:
        assert next(iter(loader)).tolist() == [1] * 4
    assert not source.rows.any()


class Paths:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.paths[index].decode()


@pytest.fixture(scope="module")
def paths():
    return np.array([b"/data/train/n%08d/%08d.JPEG" % (i // 1000, i) for i in range(2_000_000)])


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.slow
def test_an_array_of_two_million_paths_does_not_grow_the_workers(paths, front):
    order = np.random.default_rng(0).integers(len(paths), size=60_000).tolist()
    if front == "torch":
        pytest.importorskip("torch", reason="needs PyTorch")
        from recfeed.compat.torch import DataLoader

        loader = DataLoader(
            Paths(paths), 500, sampler=order, num_workers=2, persistent_workers=True
        )
    else:
        loader = rf.Loader(Paths(paths), batch_size=500, sampler=order, workers=2, isolation=front)
    batches = iter(loader)
    seen = list(next(batches))
    seen += [path for batch in batches for path in batch]
    assert seen == [paths[index].decode() for index in order]
    assert private_mb() < 80


class Seeking:
    """Opens its file before the workers start and reads by seeking, as MXNet's reader does."""

    def __init__(self, path, how):
        self.offsets = [
            int(line.split()[1]) for line in path.with_suffix(".idx").read_text().splitlines()
        ]
        self.file = os.open(path, os.O_RDONLY) if how == "descriptor" else open(path, "rb", how)  # noqa: SIM115

    def __len__(self):
        return len(self.offsets)

    def __getitem__(self, index):
        if isinstance(self.file, int):
            os.lseek(self.file, self.offsets[index], os.SEEK_SET)
            os.sched_yield()
            header = os.read(self.file, 16)
        else:
            self.file.seek(self.offsets[index])
            os.sched_yield()
            header = self.file.read(16)
        assert header[:4] == bytes.fromhex("0a23d7ce"), "Invalid RecordIO File"
        return index, np.frombuffer(header, "<f4")[3]


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    """Each image is one flat grey, which is its label."""
    images = [encode(np.full((16, 16 + i % 9, 3), i, np.uint8), quality=100) for i in range(200)]
    return write_rec(tmp_path_factory.mktemp("shared") / "greys.rec", images)


@pytest.mark.parametrize("how", [0, -1, "descriptor"])
@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.fallbacks
def test_each_worker_has_its_own_offset_in_an_open_file(rec, front, how):
    source = Seeking(rec, how)
    if front == "torch":
        pytest.importorskip("torch", reason="needs PyTorch")
        from recfeed.compat.torch import DataLoader

        loader = DataLoader(source, 10, shuffle=True, num_workers=3)
    else:
        loader = rf.Loader(source, batch_size=10, shuffle=True, workers=3, isolation=front)
    for _ in range(5):
        for indices, labels in loader:
            assert indices.tolist() == labels.tolist()
    descriptor = source.file if how == "descriptor" else source.file.fileno()
    assert os.lseek(descriptor, 0, os.SEEK_CUR) == 0
    os.close(descriptor) if how == "descriptor" else source.file.close()


def test_a_file_that_cannot_be_opened_again_is_named(tmp_path):
    source = Numbers()
    with (
        open(tmp_path / "log.txt", "w") as source.log,
        pytest.raises(rf.ConfigError, match=r"Numbers\.log.*log\.txt"),
    ):
        iter(rf.Loader(source, batch_size=4))


@pytest.mark.parametrize("isolation", ["thread", "process", "fork"])
@pytest.mark.slow
def test_eight_workers_read_one_rec_for_twenty_epochs(rec, isolation):
    step = rf.transforms.CenterCrop(16)
    with rf.Loader(
        rf.open(rec),
        [step],
        batch_size=8,
        shuffle=True,
        workers=8,
        isolation=isolation,
        dtype="uint8",
    ) as loader:
        for _ in range(20):
            seen = []
            for images, labels in loader:
                assert (images == labels[:, None, None, None]).all()
                seen += labels.tolist()
            assert sorted(seen) == list(range(200))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_fifty_epochs():
    class Varied(Numbers):
        def __getitem__(self, index):
            return np.full((np.random.randint(50, 400), 200), index, np.float32)

    def total_mb():
        """Without the libraries, whose share changes as other programs start and end."""
        pids = [os.getpid(), *(worker.pid for worker in workers())]
        text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
        return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text))) / 1024

    with rf.Loader(Varied(64), batch_size=8, collate="pad", workers=2) as loader:
        sizes = []
        for epoch in range(50):
            assert sum(len(batch.data) for batch in loader) == 64
            if epoch in (9, 49):
                sizes.append(total_mb())
    assert 0 < sizes[1] < sizes[0] + 25


def test_a_table_behind_a_relative_import_in_a_function(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "__init__.py").touch()
    (tmp_path / "own" / "tables.py").write_text(EMPTY)
    pairs = PAIRS.replace("    return {table}", "    from .tables import TABLE\n    return TABLE")
    (tmp_path / "own" / "pairs.py").write_text(NUMPY + pairs)
    main = "from own import tables\nfrom own.pairs import Pairs, collate\n" + FILL.format(**THEIRS)
    assert run_script(tmp_path, NUMPY + main + CHECK) == "01234567891011"


@pytest.mark.parametrize("isolation", ["process", "fork"])
def test_a_long_list_is_a_real_list_in_a_worker(isolation):
    class Dumping(Numbers):
        def __getitem__(self, index):
            return type(self.paths) is list, json.dumps(self.paths)

    source = Dumping(1)
    source.paths = [f"{number}.jpg" for number in range(60_000)]
    with rf.Loader(source, batch_size=1, workers=1, isolation=isolation, collate=list) as loader:
        assert list(loader) == [[(True, json.dumps(source.paths))]]
