"""Lists as spreadsheets, pandas and people write them."""

from pathlib import Path

import numpy as np
import pytest
from support import jpegs

import recfeed as rf
from recfeed._sources.recordio import lst

NAMES = ["a.jpg", "2 cats, a dog; an owl.jpg", "é.jpg"]
IMAGES = jpegs(3, 8, 8)
LABELS = [2, 0, 1]


@pytest.fixture(autouse=True)
def _images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(NAMES, IMAGES, strict=True):
        Path(name).write_bytes(image)


def opened(text, encoding="utf-8", **options):
    Path("a.lst").write_bytes(text.encode(encoding))
    return rf.open("a.lst", **options)


def everything(source):
    return [source.read(index) for index in range(len(source))]


def rows(pattern):
    return "".join(map(pattern.format, range(3), LABELS, NAMES))


@pytest.mark.parametrize(
    "pattern",
    [
        "{},{},{}\n",
        '{},{}.0,"{}"\r\n',
        '"{}";"{},000000";"{}"\r',
        "{};{};{};;\n;;;;\n",
        "{} {} {}\n",
        "  {}   {}.000000   {}\n",
        "{}, {}, {}\n",
        "{}|{}|{}\n",
        "{}\t {}\t {}\t\n",
        "{0}\t{1}\t{2}\n# after {2}\n",
    ],
)
@pytest.mark.parametrize(
    "above", ["", "Pets\n\n", "2024 03 export\n", "sep=;\n", "id,label,path\n"]
)
def test_any_separator_header_or_title_gives_the_same_samples(pattern, above):
    assert everything(opened(above + rows(pattern))) == list(zip(IMAGES, LABELS, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_in_any_form_gives_the_same_samples(encoding):
    source = opened(rows("{}\t{}\t{}\r\n"), encoding)
    assert everything(source) == list(zip(IMAGES, LABELS, strict=True))


@pytest.mark.parametrize("separator", "\t,; ")
def test_vectors_survive_any_separator(separator):
    source = opened(f"0{separator}0.5{separator}1{separator}a.jpg\n" * 2)
    assert np.array(source.targets).tolist() == [[0.5, 1]] * 2


@pytest.mark.frameworks
@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("columns", [None, ["index", "label", "path"]])
def test_what_pandas_writes_gives_the_labels_or_names_its_index(separator, columns):
    pd = pytest.importorskip("pandas", reason="needs pandas")
    table = pd.DataFrame([(3 * n, n % 2, NAMES[n % 3]) for n in range(20)], columns=columns)
    for index in (True, False):
        assert opened(table.to_csv(sep=separator, index=index)).targets == [0, 1] * 10
    with pytest.raises(rf.FormatError, match="pandas.*index=False.*labels='vector'"):
        opened(text := table.to_csv(sep=separator, header=False))
    assert opened(text, labels="vector").targets[3].tolist() == [9, 1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("label,index,path\n1,0,a.jpg\n", "line 1: its first column is 'label'"),
        ("0\tcat\ta.jpg\n1\t1\ta.jpg\n", "line 1: its label, 'cat'"),
        ("a.jpg,1\n", "line 1: it has 1 of the 3"),
        ("0;1;a.jpg\n1;1,000;a.jpg\n", "line 2"),
        ("0\t1\ta.jpg\nindex\tlabel\tpath\n", "line 2: its index"),
        (f"{2**63}\t1\ta.jpg\n", "line 1.*limit of 9,223,372,036,854,775,807"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_line(text, reason):
    with pytest.raises(rf.FormatError, match=reason):
        opened(text)


def test_a_key_may_have_19_digits():
    assert opened("1234567890123456789\t0\ta.jpg\n")._location(0).key == 1234567890123456789


@pytest.mark.parametrize("name", [" a.jpg", '"a.jpg"', "\u3000a.jpg"])
def test_a_written_line_names_the_same_file(name):
    Path(name).write_bytes(IMAGES[2])
    assert everything(opened(lst.line(0, [1], name).decode())) == [(IMAGES[2], 1)]


def test_a_leading_space_that_mxnet_listed_is_part_of_the_name():
    Path(" a.jpg").write_bytes(IMAGES[2])
    assert everything(opened("0\t1.000000\t a.jpg\n")) == [(IMAGES[2], 1)]


def test_accents_may_be_stored_in_the_other_unicode_form():
    assert everything(opened("0\t1\te\u0301.jpg\n")) == [(IMAGES[2], 1)]
