"""`recfeed repair`, and the property that it shares with `check`, on sets damaged at random."""

import json
import os
import shutil
import struct
import warnings

import numpy as np
import pytest
from support import AWKWARD
from support.damaged_records import (
    ACCIDENTS,
    LAYOUTS,
    MAGIC,
    Wreck,
    commented,
    framed,
    image,
    read_set,
    record,
    records_of,
    write_set,
)
from support.files import contents, flip, offsets_of, overwrite

import recfeed as rf
from recfeed._cli.main import main
from recfeed._sources.recordio.meta import Meta
from recfeed._tools.writer.sets import Record, writing_set

SEEDS = range(int(os.environ.get("RECFEED_SEEDS", 8)))


@pytest.fixture
def repair(tmp_path, capsys):
    """Gives the report, and the records of the new set."""

    def repair(path, *flags, status=0):
        out = tmp_path / "new" / "train.rec"
        got = main(["repair", str(path), str(out), "--json", "--overwrite", *flags])
        facts = json.loads(capsys.readouterr().out)
        assert got == status, facts["error"]
        return facts, None if status else read_set(out)

    return repair


def as_text(records, without=()):
    return {str(key): stored for key, stored in records.items() if key not in without}


def wrecked(tmp_path, layout, idx, seek, seed):
    records = records_of(layout)
    path = write_set(tmp_path / f"{seed}.rec", records, idx, seek)
    rng = np.random.default_rng([seed, idx, seek, LAYOUTS.index(layout)])
    wreck = Wreck(records)
    for accident in rng.choice(ACCIDENTS, rng.integers(1, 5), p=[0.3, 0.2, 0.2, 0.2, 0.1]):
        wreck.suffer(accident, rng)
    path.write_bytes(wreck.data.tobytes())
    return records, path, wreck


def each_kind_of_set(test):
    for name, values in (("layout", LAYOUTS), ("idx", [True, False]), ("seek", [True, False])):
        test = pytest.mark.parametrize(name, values)(test)
    return test


@each_kind_of_set
def test_repair_keeps_every_untouched_record(tmp_path, repair, layout, idx, seek):
    for seed in SEEDS:
        records, path, wreck = wrecked(tmp_path, layout, idx, seek, seed)
        facts, kept = repair(path)
        assert path.read_bytes() == wreck.data.tobytes()
        whole = {str(key): records[key] for key in wreck.untouched()}
        if layout == "named" and not idx:  # such keys were in the index alone
            assert [r for r in kept.values() if r in whole.values()] == list(whole.values()), seed
        else:
            assert [item for item in kept.items() if item[0] in whole] == [*whole.items()], seed

        # Nothing is made of the bytes inside a payload, unless nothing shows it and that is said.
        doubted = {str(item["key"]) for item in facts["doubtful"]}
        inner = {key for key, stored in kept.items() if stored[48:56] == struct.pack(">II", 8, 8)}
        assert inner <= (set() if idx else doubted), seed
        if idx:
            lost = {str(item["key"]) for item in facts["lost"]}
            assert set(as_text(records)) <= set(kept) | lost, seed
            assert not lost & set(whole), seed
        if idx and seek and layout != "faces":
            payloads = {key: stored.rstrip(b"\0")[:-3] for key, stored in as_text(records).items()}
            assert all(stored.startswith(payloads[key]) for key, stored in kept.items()), seed
        assert not rf.check(tmp_path / "new" / "train.rec", labels="vector").bad, seed


@each_kind_of_set
def test_check_names_the_damage_and_agrees_with_the_loader(tmp_path, layout, idx, seek):
    for seed in SEEDS:
        _, path, wreck = wrecked(tmp_path, layout, idx, seek, seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rf.DataWarning)
            try:
                source = rf.open(path)
            except rf.FormatError:
                with pytest.raises(rf.FormatError, match="recfeed repair"):
                    rf.check(path)
                continue
            options = {"batch_size": 8, "collate": "list", "workers": 0, "on_error": "skip"}
            with rf.Loader(source, **options) as loader:
                list(loader)
        report = rf.check(path, workers=0)
        refused = {problem.index for problem in report.problems if problem.severity == "error"}
        assert refused == {error.index for error in loader.errors}, seed

        places = [(p.offset, p.end or p.offset) for p in report.problems if p.offset is not None]
        for start, end in wreck.stretches():
            if is_visible(wreck, start, end, source, idx):
                is_cut = end == len(wreck.data)  # the lost records then lie past the end
                assert any((a <= end or is_cut) and start <= b for a, b in places), (seed, start)


def is_visible(wreck, start, end, source, idx):
    """Whether anything could show the damage between two untouched records."""
    origin, data = wreck.origin[start:end], wreck.data[start:end].tobytes()
    if not data:  # whole records are gone, and only an index knows of them
        return idx and not source._is_scanned
    first = wreck.origin[start - 1] + 1 if start else 0
    changed = first + np.flatnonzero(origin != np.arange(first, first + len(origin)))
    if first + len(origin) not in wreck.bounds or not len(changed):
        return True  # bytes were put in or taken out
    within = changed - wreck.bounds[wreck.bounds.searchsorted(changed, "right") - 1]
    to_end = wreck.bounds[wreck.bounds.searchsorted(changed, "right")] - changed
    is_image = changed < wreck.bounds[24]
    # A length may change within its padding, and padding has no checksum.
    in_frame = (within < 8) & (within != 4)
    return (in_frame | bool(source._seek) & is_image & (within > 8) & (to_end > 3)).any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sound_set_is_copied_byte_for_byte(tmp_path, repair, layout):
    path = write_set(tmp_path / "a.rec", records_of(layout))
    facts, _ = repair(path)
    assert [facts[name] for name in ("lost", "skipped", "doubtful", "warnings")] == [[]] * 4
    for suffix in (".rec", ".idx"):
        new = (tmp_path / "new" / "train").with_suffix(suffix)
        assert new.read_bytes() == path.with_suffix(suffix).read_bytes()


@pytest.mark.parametrize("idx", [True, False])
@pytest.mark.parametrize("layout", ["counting", "shuffled", "named"])
@pytest.mark.parametrize("host", [3, 9, 15, 21])
def test_records_inside_a_damaged_record_stay_there(tmp_path, repair, host, layout, idx):
    records = records_of(layout)
    path = write_set(tmp_path / "a.rec", records, idx)
    start = sum(map(len, list(records.values())[:host]))
    overwrite(path, start, b"\0" * (8 if idx or layout == "counting" else 4))
    facts, kept = repair(path)
    stored = list(records.values())
    assert list(kept.values()) == stored[:host] + stored[host + 1 :]
    assert facts["skipped"] == [{"offset": start, "end": start + len(stored[host])}]


@pytest.mark.parametrize(("layout", "seed"), [("counting", 91), ("counting", 441), ("named", 306)])
def test_a_record_that_a_shift_and_a_cut_set_free_is_doubtful(tmp_path, repair, layout, seed):
    facts, kept = repair(wrecked(tmp_path, layout, False, False, seed)[1])
    inner = {key for key, stored in kept.items() if stored[48:56] == struct.pack(">II", 8, 8)}
    assert inner
    assert inner <= {str(item["key"]) for item in facts["doubtful"]}


@pytest.mark.parametrize("idx", [True, False])
def test_a_length_that_swallows_whole_records_loses_only_its_own(tmp_path, repair, idx):
    records = records_of("counting")
    path = write_set(tmp_path / "a.rec", records, idx)
    overwrite(path, 4, struct.pack("<I", sum(len(records[key]) for key in range(3)) - 8))
    assert repair(path)[1] == as_text(records, without=[0])


@pytest.mark.parametrize("layout", ["counting", "shuffled", "named"])
def test_keys_survive_when_whole_records_are_gone(tmp_path, repair, layout):
    records = records_of(layout)
    path, gone = write_set(tmp_path / "a.rec", records), [list(records)[n] for n in (0, 5, 6, 22)]
    path.write_bytes(b"".join(as_text(records, gone).values()))
    facts, kept = repair(path)
    assert kept == as_text(records, gone)
    assert [loss["key"] for loss in facts["lost"]] == gone


@pytest.mark.parametrize("gone", [[0], [1], [6], [11], [2, 4, 5, 10]])
def test_records_of_one_size_keep_their_keys_beside_a_deletion(tmp_path, repair, gone):
    records = {key: record(key, key, image(0)) for key in range(12)}
    path = write_set(tmp_path / "a.rec", records)
    path.write_bytes(b"".join(as_text(records, gone).values()))
    facts, kept = repair(path)
    assert kept == as_text(records, gone)
    assert ([loss["key"] for loss in facts["lost"]], facts["doubtful"]) == (gone, [])


@pytest.mark.parametrize("gone", [3, 4, 6])
@pytest.mark.parametrize("pictures", [[0, 2, 5, 8, 8, 8, 8, 11, 12], [0] * 9])
def test_without_ids_a_key_that_may_be_a_neighbours_is_doubtful(tmp_path, repair, pictures, gone):
    records = {key: record(key, 0, image(n)) for key, n in enumerate(pictures)}
    path = write_set(tmp_path / "a.rec", records)
    path.write_bytes(b"".join(as_text(records, [gone]).values()))
    facts, kept = repair(path)
    alike = {key for key in map(int, kept) if pictures[key] == pictures[gone]}
    assert {item["key"] for item in facts["doubtful"]} == alike
    assert all(kept[key] == records[int(key)] for key in kept if int(key) not in alike)


def test_without_an_index_lost_keys_are_told_from_their_neighbours(tmp_path, repair):
    path = write_set(tmp_path / "a.rec", records_of("counting"))
    start, _, end = offsets_of(path)[5:8]
    path.with_suffix(".idx").unlink()
    overwrite(path, start, bytes(end - start))
    assert [loss["key"] for loss in repair(path)[0]["lost"]] == [5, 6]


@pytest.mark.parametrize(("stored", "key"), [(5 + 2**40, 5), (2, 5), (100, 100)])
def test_a_damaged_id_takes_no_other_records_key(tmp_path, repair, stored, key):
    records = records_of("counting") | {5: record(0, stored, image(5))}
    kept = repair(write_set(tmp_path / "a.rec", records, idx=False))[1]
    assert kept == as_text(records, without=[5]) | {str(key): records[5]}


def test_the_index_keeps_its_order_and_unlisted_records_follow(tmp_path, repair):
    records = records_of("counting", 12)
    path = write_set(tmp_path / "a.rec", records)
    lines = path.with_suffix(".idx").read_text().splitlines(keepends=True)
    path.with_suffix(".idx").write_text("".join([lines[9], "oops\n", lines[2], lines[7], lines[3]]))
    facts, kept = repair(path)
    assert list(map(int, kept)) == [9, 2, 7, 3, 0, 1, 4, 5, 6, 8, 10, 11]
    assert (kept, facts["unlisted"]) == (as_text(records), 8)


def test_a_file_that_no_loader_can_open_is_saved(tmp_path, repair):
    records = records_of("counting", 3)
    (path := tmp_path / "a.rec").write_bytes(b"?" + b"".join(records.values()))
    with pytest.raises(rf.FormatError, match="recfeed repair"):
        rf.check(path)
    assert repair(path)[1] == as_text(records)


def test_a_stale_index_is_not_believed(tmp_path, repair):
    facts, _ = repair(AWKWARD / "08_index" / "stale.rec")
    assert (facts["lost"], facts["kept"]) == ([], 6)
    assert "stale.idx is stale" in facts["warnings"][0]
    assert list(rf.open(tmp_path / "new" / "train.rec").targets) == list(range(10, 16))


def test_a_seek_file_is_not_stale_because_every_label_changed(tmp_path, repair):
    records = {n: stored for n, stored in records_of("counting").items() if n % 2 == 0}
    path = write_set(tmp_path / "a.rec", records, seek=True)
    for line in path.with_suffix(".idx").read_text().splitlines():
        flip(path, int(line.split()[1]) + 14)  # in the label
    assert "index --force" in str(repair(path, status=1)[0]["error"])
    assert main(["index", str(path), "--force", "--json"]) == 0


def test_a_damaged_seek_file_condemns_nothing(tmp_path, repair):
    records = records_of("counting")
    path = write_set(tmp_path / "a.rec", records, seek=True)
    flip(path.with_suffix(".seek"), 32 + 8 * 24 + 9)  # in the first record's checksum
    facts, kept = repair(path)
    assert kept == as_text(records)
    assert "a.seek is damaged" in facts["warnings"][0]


def test_a_face_set_stays_one_and_gets_its_key_0_back(tmp_path, repair):
    folder = shutil.copytree(AWKWARD / "09_face_layout", tmp_path / "faces")
    records, before = read_set(folder / "train.rec"), rf.open(folder)
    expected = [before.read(index) for index in (0, 2, 3, 4, 5, 6)], list(before.classes)
    data = (folder / "train.rec").read_bytes()
    for key in "02":
        flip(folder / "train.rec", data.index(records[key]))
    facts, kept = repair(folder)
    assert sorted(loss["key"] for loss in facts["lost"]) == [0, 2]
    assert kept == as_text(records, without=["2"])
    after = rf.open(tmp_path / "new")
    assert ([after.read(index) for index in range(len(after))], list(after.classes)) == expected
    assert (tmp_path / "new" / "property").read_bytes() == (folder / "property").read_bytes()


def test_class_names_come_along(tmp_path, repair):
    source = rf.Images([image(n) for n in range(4)], ["ant", "bee", "bee", "ant"])
    with writing_set(str(path := tmp_path / "a.rec"), False) as writer:
        for key, target in enumerate(source.targets):
            writer.add(Record.of(key, record(target, key, image(0))[8:]))
        writer.meta = Meta(source.classes)
    path.write_bytes(path.read_bytes()[:-99])
    repair(path)
    mended = rf.open(tmp_path / "new" / "train.rec")
    assert (list(mended.classes), list(mended.targets)) == (["ant", "bee"], [0, 1, 1])


def test_what_is_no_image_is_kept_on_request_or_if_nothing_is_one(tmp_path, repair):
    records = {0: record(0, 0, image(0)), 1: record(0, 1, b"words")}
    path = write_set(tmp_path / "a.rec", records)
    assert "not an image" in repair(path)[0]["lost"][0]["reason"]
    assert repair(path, "--keep-undecodable")[1] == as_text(records)
    plain = dict(enumerate(map(framed, [b"", b"12345", MAGIC, MAGIC * 3, b"." + MAGIC, b"text"])))
    assert repair(write_set(path, plain))[1] == as_text(plain)


def test_a_magic_word_that_its_writer_did_not_cut_out_is_borne(tmp_path, repair):
    body = commented(image(0), b".." + MAGIC + b"text")
    whole = record(0, 0, body.replace(MAGIC, b"XXXX")).replace(b"XXXX", MAGIC)
    records = {0: whole, 1: record(0, 1, image(2))}
    assert repair(write_set(tmp_path / "a.rec", records))[1] == as_text(records)


def test_no_file_is_changed_or_made_by_a_refused_call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "a.rec", records_of("counting", 3))
    (tmp_path / "link.rec").symlink_to("a.rec")
    os.link("a.idx", "hard.idx")
    (tmp_path / "other.rec").write_bytes(b"mine")
    before = contents(tmp_path)
    for arguments, status, words in [
        (["a.rec", "./a.rec", "--overwrite"], 2, "never changed"),
        (["a.rec", "link.rec", "--overwrite"], 2, "never changed"),
        (["a.rec", "hard.rec", "--overwrite"], 2, "never changed"),
        (["a.rec", "a.REC", "--overwrite"], 2, "never changed"),
        (["a.rec", "other.rec"], 2, "pass --overwrite"),
        (["a.rec", "b.idx"], 2, "ends in .rec"),
        (["absent.rec", "b.rec"], 2, "absent.rec cannot be read"),
        (["other.rec", "b.rec"], 1, "no whole record"),
    ]:
        assert main(["repair", *arguments]) == status
        assert words in capsys.readouterr().err
        assert contents(tmp_path) == before


def test_the_text_says_what_was_lost(tmp_path, capsys):
    path = write_set(tmp_path / "a.rec", records_of("named"))
    start, end = offsets_of(path)[2:4]
    flip(path, start)
    assert main(["repair", str(path), str(tmp_path / "b.rec")]) == 0
    out = capsys.readouterr().out
    assert "23 records" in out
    assert f"bytes {start} to {end}" in out
    assert f"key photo 2 at byte {start}" in out
