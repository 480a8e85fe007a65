"""What lets an index of millions of records be opened quickly, held small and shared."""

import pickle
import random
import tracemalloc

import numpy as np
import pytest
from support.face_sets import face_records, write_records
from support.files import contents

import recfeed as rf
from recfeed._core import _native
from recfeed._sources import issues
from recfeed._sources.recordio import faces, idx

RNG = np.random.default_rng(0)
COLUMNS = {
    "empty": np.arange(0),
    "counting": np.arange(2**24 - 500, 2**24 + 500),
    "falling": np.arange(1000)[::-1] * 7,
    "offsets": 2**36 + np.cumsum(RNG.integers(4000, 12000, 1000)),
    "anything": RNG.integers(-(2**63), 2**63, 1000),
    "extremes": RNG.choice([-(2**63), -1, 0, 2**63 - 1], 257),
    "unsigned": np.array([0, 2**64 - 1, 2**63], np.uint64),
}


@pytest.fixture
def small_pieces(monkeypatch):
    for module in (idx, faces):
        monkeypatch.setattr(module, "PIECE_ROWS", 5)
    monkeypatch.setattr(idx, "_READ_AT_ONCE", 16)
    monkeypatch.setattr(faces, "READ_WHOLE", 0)


def read(tmp_path, text):
    (tmp_path / "a.idx").write_bytes(text if isinstance(text, bytes) else text.encode())
    index = idx.read(str(tmp_path / "a.idx"))
    return [(index.key(row), int(index.offsets[row])) for row in range(len(index))]


@pytest.mark.parametrize("name", COLUMNS)
def test_packing_keeps_every_value(name):
    values = COLUMNS[name]
    packer = idx.Packer(values.dtype)
    for part in np.array_split(values, 7):
        packer.add(part)
    column = pickle.loads(pickle.dumps(packer.finish()))
    rows = RNG.permutation(len(values))
    np.testing.assert_array_equal(column.take(rows), values[rows], strict=True)
    with pytest.raises(IndexError):
        column.take([len(values) + _native.BLOCK_VALUES])


def test_a_large_index_is_read_in_bounded_memory_and_held_in_three_bytes_a_record(tmp_path):
    count = 600_000
    offsets = 2**36 + 4 * np.cumsum(RNG.integers(1200, 2600, count))  # as faces of 7.6 kB have
    path = tmp_path / "a.idx"
    path.write_text("".join(f"{key}\t{at}\r\n" for key, at in enumerate(offsets.tolist(), 2**24)))
    tracemalloc.start()
    try:
        index = idx.read(str(path))
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 3.2 * count
    assert peak - held < 5e6 < path.stat().st_size / 2
    # Worker processes share the buffers, and copy only the pickle itself.
    assert len(pickle.dumps(index, 5, buffer_callback=lambda _: False)) < 1000
    np.testing.assert_array_equal(index.offsets, offsets)
    np.testing.assert_array_equal(index.keys, 2**24 + np.arange(count))


def test_the_native_parser_agrees_with_the_one_in_python():
    rng, parsed = random.Random(0), 0
    tokens = ["0", "7", "19", "9" * 17, "-", "\t", "\t", " ", "\n", "\n", "x", "3\t8\n", "3\t8\n"]
    for _ in range(20_000):
        text = "".join(rng.choices(tokens, k=rng.randint(1, 7))).encode()
        if columns := _native.parse_index(text):
            parsed += 1
            expected = [column.tobytes() for column in idx._read_lines("a.idx", text, 1, [])]
            assert list(columns) == expected, text
    assert parsed > 2000


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("odd", ["007", "a b", "-0", 2**63, -(10**30), -5])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_odd_key_far_into_the_file(tmp_path, odd, encoding):
    lines = [(key, 8 * row) for row, key in enumerate([*range(30), odd, *range(30, 40)])]
    text = "".join(f"{key}\t{offset}\r\n" for key, offset in lines)
    expected = [(str(key) if isinstance(odd, str) else key, at) for key, at in lines]
    assert read(tmp_path, text.encode(encoding)) == expected


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_bad_line_far_into_the_file_has_its_number(tmp_path, ending):
    with pytest.raises(rf.FormatError, match=r"a\.idx, line 81: '5:8'"):
        read(tmp_path, f"11\t8{ending}{ending}" * 40 + "5:8")


def test_a_file_without_line_ends_is_refused(tmp_path):
    with pytest.raises(rf.FormatError, match="line 2: it has more than 65,536 bytes"):
        read(tmp_path, b"0\t0\n" + bytes(1 << 20))


def test_a_tolerant_caller_is_told_of_every_bad_line(tmp_path):
    path, _ = write_records(tmp_path, face_records([2, 2])[0])
    index = path.with_suffix(".idx")
    index.write_text(f"my index\n{index.read_text()}the end\n")
    with issues.tolerant():
        source = rf.open(path)
    assert (len(source), [found.place for found in source._issues]) == (4, ["line 1", "line 9"])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("index", [True, False])
def test_a_face_set_of_many_pieces_resumes_at_its_last_step_and_writes_nothing(tmp_path, index):
    records, labels = face_records([9, 30, 1, 14] * 4, first_key=2**24 - 100, pairs=True)
    write_records(tmp_path, records, index=index)
    before = contents(tmp_path)
    source = rf.open(tmp_path)
    assert np.asarray(source.targets).tolist() == labels
    with rf.Loader(source, batch_size=8, shuffle=True) as loader:
        states, batches = zip(*((loader.state_dict(), batch) for batch in loader), strict=True)
        loader.load_state_dict(states[-2])
        (last,) = loader
    assert last.indices.tolist() == batches[-1].indices.tolist()
    assert last.targets.tolist() == [labels[row] for row in last.indices]
    assert contents(tmp_path) == before
    assert "offsets" not in vars(source._index)  # nothing has unpacked it


@pytest.mark.parametrize("ids", [True, False])
def test_a_scan_can_be_saved_as_an_index(tmp_path, ids):
    records, labels = face_records([3, 2])
    path, _ = write_records(tmp_path, records, index=False, ids=ids)
    scanned = rf.open(path)
    idx.write(str(path.with_suffix(".idx")), [scanned._index, scanned._bookkeeping])
    source = rf.open(path)
    assert (source._is_scanned, source.names, source.targets) == (False, scanned.names, labels)


def test_going_through_many_targets_changes_to_reading_them_all_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("recfeed._sources.lazy._ONE_BY_ONE", 4)
    labels = [0.5 * n for n in range(11)]
    path, _ = write_records(tmp_path, [(key, label, b"") for key, label in enumerate(labels)])
    assert list(rf.open(path).targets) == labels


def test_a_record_ends_where_the_next_starts_or_else_about_there():
    index = idx.Index(np.arange(5), np.array([0, 80, 400, 200, 300]))
    assert index.ends_at([0, 1, 2, 3, 4], 520) == [80, 400, 520, 300, 508]
