"""`rf.check` and `recfeed check`. test_repair.py damages sets at random for both."""

import base64
import json
import os
import pickle
import re
import shutil
import threading
import tracemalloc
import warnings
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from support import AWKWARD, GOLDEN, decode, encode, jpegs, outside, picture, write_rec
from support.damaged_records import commented, records_of, write_set
from support.files import contents, flip, offsets_of
from support.jpeg_regions import scan_start
from support.sources import write_seek

import recfeed as rf
from recfeed._cli.main import main
from recfeed._tools.check.check import check_by

HOSTILE = '"><script>x()<b>[red]&amp;\x1b[31m\x07\n\u202e'
SHOWN = r'"><script>x()<b>[red]&amp;\x1b[31m\x07\n\u202e'


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Gives the status, stdout and stderr."""
    return lambda *arguments: (main(["check", *map(str, arguments)]), *capsys.readouterr())


def found(report):
    return [(problem.kind, problem.index) for problem in report.problems]


def refused_by_loader(source):
    options = {"batch_size": 4, "collate": "list", "workers": 0, "on_error": "skip"}
    with warnings.catch_warnings(), rf.Loader(source, **options, max_errors=999) as loader:
        warnings.simplefilter("ignore", rf.DataWarning)
        list(loader)
    return sorted((error.index, error.stage) for error in loader.errors)


def save(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        links = [value for name, value in self.attributes if name == "href" and value[0] != "#"]
        return [decode(base64.b64decode(v.removeprefix("data:image/jpeg;base64,"))) for v in links]


@pytest.mark.parametrize(
    ("path", "samples", "problems", "classes"),
    [
        ("01_cmyk.jpg", 1, [], None),
        ("02_png_inside.JPEG", 1, [], None),
        ("03_exif_boxes/instances.json", 1, [], {"red": 1}),
        ("04_truncated", 4, [("decode", "b_cut.jpg")], {"things": 3}),
        ("05_gray16.png", 1, [], None),
        ("06_palette_mask.png", 1, [], None),
        ("07_windows_lst/train.lst", 3, [], {"0": 2, "1": 1}),
        ("08_index/no_index.rec", 6, [], {str(label): 1 for label in range(10, 16)}),
        ("08_index/stale.rec", 6, [("index", "stale.idx")], None),
        ("09_face_layout", 7, [], {"0": 3, "1": 1, "2": 3}),
        ("10_float32/train.rec", 8, [], {"0": 4, "1": 2, "2": 2}),
        ("10_float32/big_label.lst", 2, [("conflict", "a.png")], {"16777216": 1, "16777217": 1}),
        ("11_pairs_bin/py2.bin", 6, [], None),
        ("11_pairs_bin/arrays.bin", 6, [], None),
        ("12_voc", 3, [("dropped", "b.xml, line 4"), ("clipped", "b.xml, line 6")], None),
        ("13_coco/instances.json", 3, [], {"disc": 1, "tile": 3}),
        ("14_hidden_files", 3, [], {"ant": 2, "bee": 1}),
    ],
)
def test_the_report_on_each_awkward_case(run, path, samples, problems, classes):
    status, out, err = run(AWKWARD / path, "--json", "--html", "page.html")
    facts = json.loads(out)
    assert (status, facts["samples"], err) == (path == "04_truncated", samples, "")
    assert [problem["kind"] for problem in facts["problems"]] == [kind for kind, _ in problems]
    for problem, (_, place) in zip(facts["problems"], problems, strict=True):
        assert place in problem["message"]
    if classes:
        assert {item["name"]: item["total"] for item in facts["classes"]} == classes
    assert run(AWKWARD / path, "--strict")[0] == bool(problems)


def test_an_orientation_is_reported_only_if_the_boxes_need_what_is_turned_off():
    case = AWKWARD / "03_exif_boxes"
    assert rf.check(case / "instances.json").sizes == {(48, 32): 1}
    assert found(rf.check(case / "instances.json", exif=False)) == [("exif", 0)]
    assert found(rf.check([case / "photo.jpg"])) == []
    assert found(rf.check([case / "photo.jpg"], exif=True)) == []


@pytest.mark.parametrize("layout", ["flat", "pair", "scalar"])
def test_a_face_sets_bookkeeping_is_no_damage(layout):
    report = rf.check(GOLDEN / "face" / layout)
    assert set(report.counts) <= {"duplicate", "conflict"}
    assert {c.label: c.total for c in report.classes} == Counter(
        rf.open(GOLDEN / "face" / layout).targets
    )


def test_errors_are_what_a_loader_refuses(tmp_path):
    pixels = picture(40, 56)
    whole = [encode(pixels, kind) for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")]
    whole.append(encode(pixels, progressive=True))
    cut = [encoded[: len(encoded) * 3 // 4] for encoded in whole]
    odd = [b"", b"<html>", whole[0][:-2], encode(picture(90, 90)), whole[0], whole[1]]
    images = [*whole, *cut, *odd]
    path = write_rec(tmp_path / "a.rec", images, [0] * (len(images) - 2) + [7, [1, 2]])
    source = rf.open(path, classes=["ant"], max_pixels=5000)
    report = rf.check(source)
    errors = sorted((p.index, p.kind) for p in report.problems if p.severity == "error")
    assert errors == refused_by_loader(source)
    assert [index for index, _ in errors] == [*range(7, 16), 17, 18, 19]
    assert (report.ok, report.bad, report.sizes) == (False, 12, {(40, 56): 8})
    first = report.problems[0]
    assert (first.path, first.key, first.offset) == (str(path), 7, offsets_of(path)[7])


@pytest.mark.parametrize("suite", ["jpegsuite", "pngsuite"])
def test_errors_are_what_a_loader_refuses_in_the_conformance_suites(suite):
    paths = sorted(p for p in outside(f"real/{suite}").rglob("*") if p.suffix in (".jpg", ".png"))
    source = rf.Images(paths, exif=False)
    errors = [(p.index, p.kind) for p in rf.check(source).problems if p.severity == "error"]
    assert sorted(errors) == refused_by_loader(source)


def test_real_photos_raise_no_suspicion(photos):
    assert rf.check(rf.Images(photos, exif=False)).problems == []


def test_a_jpeg_that_decodes_to_garbage_is_suspect():
    sound = encode(picture(64, 64), quality=90)
    at = scan_start(sound) + 200
    shorter, longer = sound[:at] + sound[at + 600 :], sound[:at] + sound[at - 190 :]
    report = rf.check(rf.Images([sound, shorter, longer, sound[:-2], sound + b"a trailer" * 9]))
    assert (report.ok, found(report)) == (True, [("suspect", 1), ("suspect", 2)])


def test_duplicates_and_their_conflicts_across_files(tmp_path):
    a, b, c, d = jpegs(4)
    near = bytearray(commented(d, b"0"))
    write_rec(tmp_path / "train.rec", [a, b, c, a, bytes(near)], [0, 1, 2, 0, 0])
    near[6] = ord("1")
    write_rec(tmp_path / "val.rec", [b, a, b, bytes(near)], [1, 0, 2, 0])
    report = rf.check(["train.rec", "val.rec"], classes=["ant", "bee", "cat"])
    got = [(problem.kind, problem.index, problem.copies) for problem in report.problems]
    assert got == [("conflict", 1, (5, 7)), ("duplicate", 0, (3, 6))]
    assert "is bee, but the same image is labelled cat in val.rec, sample 7" in str(report)
    assert report.as_dict()["copies"] == 4


@pytest.mark.parametrize(
    ("same", "other"),
    [
        ([[1, 2], [1, 2]], [1, 3]),
        ([0.5, 0.5], 0.25),
        (
            [rf.Boxes([[1, 1, 5, 5], [2, 2, 9, 9]][::step], [0, 0]) for step in (1, -1)],
            rf.Boxes([[1, 1, 5, 5]], [0]),
        ),
    ],
)
def test_any_kind_of_target_can_conflict(same, other):
    a, b = jpegs(2)
    source = rf.Images([a, a, b, b], [*same, same[0], other])
    assert found(rf.check(source)) == [("conflict", 2), ("duplicate", 0)]


@pytest.mark.parametrize("odd", [1.5, -4, 131072])
def test_a_label_that_loads_but_is_unlike_the_others(tmp_path, odd):
    labels = [0, 1, 2, 0, 1, odd, 0, 1, 2, 3]
    report = rf.check(write_rec(tmp_path / "a.rec", jpegs(10, 8, 8), labels))
    assert (report.ok, found(report)) == (True, [("odd_label", 5)])


@pytest.mark.parametrize("targets", [[0.5, float("nan")], [[1, 2], [3, float("inf")]]])
def test_a_label_that_is_no_number(targets):
    assert found(rf.check(rf.Images(jpegs(2), targets))) == [("odd_label", 1)]


def test_every_bad_line_and_missing_file_of_a_list(tmp_path, run):
    lines = ["0\t0\ta.jpg", "1\tcat\ta.jpg", "", "2\t1\tabsent.jpg", "nonsense", "3\t1\tb.jpg"]
    save(
        tmp_path, dict(zip(["a.jpg", "b.jpg", "a.lst"], [*jpegs(2), "\n".join(lines)], strict=True))
    )
    status, out, _ = run("a.lst", "--json")
    facts = json.loads(out)
    places = [(problem["kind"], problem["place"]) for problem in facts["problems"]]
    assert (status, places) == (1, [("read", "line 4"), ("line", "line 2"), ("line", "line 5")])
    assert [bad["path"] for bad in facts["bad_samples"]] == ["absent.jpg"]


def test_every_bad_line_and_box_of_an_annotation(tmp_path):
    lines = ["0 0.5 0.5 0.2 0.2", "0 0.5 x 0.2 0.2", "9 0.5 0.5 0.2 0.2"]
    files = {"labels/train/a.txt": "\n".join(lines), "labels/train/b.txt": "0 0.95 0.5 0.2 0.2"}
    files |= dict(zip(["images/train/a.jpg", "images/train/b.jpg"], jpegs(2), strict=True))
    files["data.yaml"] = "train: images/train\nnames: [ant]\n"
    report = rf.check(save(tmp_path, files) / "data.yaml")
    got = [(p.kind, os.path.basename(p.annotation), p.place) for p in report.problems]
    bad = [("label", "a.txt", f"line {number}") for number in (2, 3)]
    assert got == [*bad, ("clipped", "b.txt", "line 1")]
    assert report.bad == 1


def test_an_entry_that_a_loader_leaves_out_is_no_error(tmp_path):
    path = shutil.copytree(AWKWARD / "13_coco", tmp_path / "set") / "instances.json"
    coco = json.loads(path.read_text())
    coco["images"].append("a.jpg")
    path.write_text(json.dumps(coco))
    with pytest.warns(rf.DataWarning):
        assert refused_by_loader(rf.open(path)) == []
    report = rf.check(path)
    assert (report.ok, [problem.place for problem in report.problems]) == (True, ["images[3]"])


@pytest.mark.frameworks
def test_data_at_a_url_gets_the_same_report(tmp_path):
    store = pytest.importorskip("fsspec", reason="needs fsspec").filesystem("memory")
    path = write_set(tmp_path / "a.rec", records_of("counting"))
    flip(path, offsets_of(path)[4])
    lines = path.with_suffix(".idx").read_text().splitlines(keepends=True)
    path.with_suffix(".idx").write_text("".join([*lines[:9], "oops\n", *lines[11:]]))
    for suffix in (".rec", ".idx"):
        shutil.copy(f"a{suffix}", f"b{suffix}")
    for name, content in contents(tmp_path).items():
        store.pipe(f"/{tmp_path.name}/{name}", content)
    far, near = rf.check(f"memory://{tmp_path.name}/*.rec"), rf.check("*.rec")
    assert found(far) == found(near)
    assert far.counts == {"read": 2, "line": 2, "unlisted": 2, "duplicate": 21}


def test_a_set_that_a_loader_cannot_open_is_not_passed(tmp_path, run):
    files = {"images/train/a.jpg": jpegs(1)[0], "data.yaml": "train: images/train\nnames: [ant]\n"}
    status, _, err = run(save(tmp_path, files) / "data.yaml")
    assert status == 1
    assert "has no label file" in err
    assert run("data.yaml", "--missing-labels", "empty")[0] == 0


def test_masks_that_cannot_be_used(tmp_path):
    mask = np.zeros((40, 56, 1), np.uint8)
    mask[:9] = 2
    masks = {"0.png": encode(mask, "PNG"), "1.png": b"junk", "2.png": encode(mask[:9], "PNG")}
    paths = [save(tmp_path, masks) / name for name in (*masks, "absent.png")]
    source = rf.Images(jpegs(4), masks=paths, classes=["sky", "sea", "sand"])
    report = rf.check(source)
    assert found(report) == [("label", index) for index, _ in refused_by_loader(source)]
    assert (report.bad, [item.total for item in report.classes]) == (3, [1, 0, 1])


def test_what_a_folder_leaves_out(tmp_path):
    a, b = jpegs(2)
    files = {"ant/1.jpg": a, "ant/2.heic": b"", "bee/notes.txt": b"", "loose.jpg": b}
    report = rf.check(save(tmp_path / "set", files))
    strays = {os.path.relpath(p.path, "set") for p in report.problems if p.kind == "stray"}
    assert (strays, len(report.problems)) == ({"ant/2.heic", "bee", "loose.jpg"}, 3)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("order", [1, -1])
def test_records_that_a_named_index_leaves_out(tmp_path, order):
    path = write_set(tmp_path / "a.rec", records_of("counting"))
    offsets, lines = offsets_of(path), path.with_suffix(".idx").read_text().splitlines(True)
    path.with_suffix(".idx").write_text("".join([*lines[1:8], *lines[11:]][::order]))
    report = rf.check(rf.open(path, index=path.with_suffix(".idx")))
    spans = [(p.offset, p.end) for p in report.problems if p.kind == "unlisted"]
    assert spans == [(0, offsets[1]), (offsets[8], offsets[11])]
    assert "lists 20 of the 24 records" in str(report)
    assert report.counts == {"unlisted": 2, "index": 1}


def test_faults_of_an_index(tmp_path):
    path = write_rec(tmp_path / "a.rec", jpegs(4))
    a, b, c, d = offsets_of(path)
    path.with_suffix(".idx").write_text(f"0\t{a}\n1\t{b}\n1\t{c}\noops\n3\t{d}\n")
    report = rf.check(path)
    assert [(p.kind, p.place) for p in report.problems] == [("line", "line 4"), ("index", "key 1")]
    assert (report.ok, report.bad) == (False, 0)


def test_a_seek_file_shows_damage_and_its_own_faults(tmp_path):
    root = save(tmp_path / "set", {f"a/{n}.jpg": image for n, image in enumerate(jpegs(6))})
    write_seek(rf.open(root))
    flip(root / "a/1.jpg", 900)
    (root / "a/4.jpg").write_bytes(encode(picture(9, 9)))
    assert found(rf.check(root)) == [("read", 1), ("seek", 4)]
    (root / "a/4.jpg").unlink()
    assert "set.dir.seek: it is stale: it has 6 entries for 5" in str(rf.check(root))
    with pytest.warns(rf.DataWarning):
        opened = rf.open(root)
    assert ("seek", None) in found(rf.check(opened))


def test_a_users_source_is_checked_in_the_calling_thread():
    images, threads = jpegs(3), set()

    class Reading(rf.Source):
        def __len__(self):
            return 4

        def read(self, index):
            threads.add(threading.current_thread())
            return images[index], {"name": "x", "thing": object()}

    class Decoding(Reading):
        def __getitem__(self, index):
            return decode(images[index % 2 if index < 3 else index]), index

    assert found(rf.check(Reading(), workers=2)) == [("read", 3)]
    assert threads == {threading.current_thread()}
    report = rf.check(Decoding())
    assert found(report) == [("read", 3), ("conflict", 0)]
    assert len(Page(report.html()).pictures()) == 1
    assert found(rf.check(Reading().subset([3, 0]))) == [("read", 0)]


def test_the_report_is_the_same_however_the_work_is_shared(tmp_path):
    def far_away(function, jobs):
        for job in jobs:
            yield pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(function))(job)))

    paths = [
        write_set(tmp_path / f"{name}.rec", records_of(name)) for name in ("counting", "named")
    ]
    flip(paths[1], offsets_of(paths[1])[5])
    calls = []
    expected = rf.check(paths, workers=0, progress=lambda *call: calls.append(call)).as_dict()
    assert expected["counts"] == {"read": 1, "duplicate": 23}
    assert calls == sorted(set(calls))
    assert calls[-1] == (48, 48)
    assert rf.check(paths, workers=3).as_dict() == expected
    assert check_by(far_away, paths, {}, job_samples=7).as_dict() == expected


def test_all_problems_are_counted_and_the_list_is_bounded(tmp_path, run):
    write_rec(tmp_path / "a.rec", [b"junk"] * 30)
    report = rf.check("a.rec", limit=4)
    assert (report.counts, found(report)) == ({"decode": 30}, [("decode", n) for n in range(4)])
    assert "and 10 more" in run("a.rec")[1]


def test_memory_grows_by_a_few_numbers_for_each_sample(tmp_path):
    def peak(count):
        images = (commented(tiny, b"%d" % n) for n in range(count))
        source = rf.open(write_rec(tmp_path / f"{count}.rec", images, [0] * count))
        tracemalloc.start()
        try:
            assert rf.check(source, workers=0).problems == []
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    tiny = encode(picture(8, 8), optimize=True)
    small = min(peak(500), peak(500))
    assert peak(5000) - small < 64 * 4500


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (["a.rec"], {"workers": -1}, "workers"),
        (["a.rec"], {"limit": 0}, "limit"),
        (["a.rec"], {"progress": True}, "progress"),
        ([rf.Images([b""])], {"mode": "L"}, "already open"),
        ([{0: b""}], {}, "not a dict"),
    ],
)
def test_bad_calls_are_refused(arguments, options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.check(*arguments, **options)


def test_names_stay_text_in_the_terminal_and_the_page(tmp_path, run):
    a, b = jpegs(2)
    files = {f"{HOSTILE}/{HOSTILE}.jpg": a, f"{HOSTILE}/bad\udcff.jpg": b[:999], "b/1.jpg": a}
    root = save(tmp_path / f"set{HOSTILE}", files)
    save(tmp_path, {"deep/a.lst": "0\t0\t../<b>absent.jpg\n1\t1\t../b.jpg\n<i>\x1b\n", "b.jpg": b})
    (tmp_path / "names.txt").write_text("../../<b>up\n</style><img src=x>\n")
    for arguments, names in [
        ([root], [f"{SHOWN}/{SHOWN}.jpg", r"bad\udcff.jpg"]),
        (["deep/a.lst", "--classes", "names.txt"], ["../<b>absent.jpg", "</style><img src=x>"]),
    ]:
        before = contents(tmp_path)
        status, out, err = run(*arguments, "--html", "page.html")
        html = (tmp_path / "page.html").read_text("utf-8")
        page = Page(html)
        assert (status, err) == (1, "")
        assert all(name in out and name in page.text for name in names)
        assert all(line.isprintable() for line in (out + html).split("\n"))
        assert not {"script", "img"} & set(page.tags)
        assert page.tags["b"] == html.count("</b><span>")
        assert contents(tmp_path).keys() - before.keys() <= {"page.html"}
    assert json.loads(run(root, "--json")[1])["classes"][0]["name"] == HOSTILE


def test_the_page_is_one_file_with_charts_and_thumbnails(tmp_path):
    top = picture(160, 120)
    whole = encode(top, quality=95)
    path = write_rec(tmp_path / "a.rec", [*jpegs(30), whole[: len(whole) // 2], encode(top), b"?"])
    html = rf.check(path).html()
    page = Page(html)
    assert not re.search(r"://|url\(|@import|<script|<link| src=| on\w+=", html)
    assert "default-src 'none'" in html
    assert (page.tags["polygon"], page.tags["circle"]) == (1, 2)  # 31 classes, and two sizes
    (thumbnail,) = page.pictures()
    assert np.abs(thumbnail[:48].astype(int) - top[:48]).mean() < 12
    assert np.abs(thumbnail[-16:].astype(int) - 128).max() < 4


def test_the_page_replaces_only_an_earlier_page(tmp_path, run):
    folder = shutil.copytree(AWKWARD / "14_hidden_files", tmp_path / "set")
    assert [run(folder, "--html", "a.html")[0] for _ in range(2)] == [0, 0]
    before = contents(tmp_path)
    for target in (folder / "ant" / "1.png", "absent/a.html", folder):
        assert run(folder, "--html", target)[0] == 2
    assert contents(tmp_path) == before


def test_a_loaders_error_points_to_check_and_repair(tmp_path):
    path = write_rec(tmp_path / "a.rec", jpegs(4))
    flip(path, offsets_of(path)[1])
    with pytest.raises(rf.SampleError, match="recfeed repair.*recfeed check"):
        next(iter(rf.Loader(rf.open(path), batch_size=4, workers=0)))
