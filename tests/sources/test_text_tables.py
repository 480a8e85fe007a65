"""CSV, TSV and JSONL as people save them give the cells that they meant, or a clear error."""

import contextlib
import csv
import io
import json
import random

import numpy as np
import pytest

import recfeed as rf
from recfeed._io import DiskFile
from recfeed._sources.table import csv_file, text_table
from recfeed._sources.table.csv_file import read_csv
from recfeed._sources.table.jsonl_file import read_jsonl

CLEAN = "id,label,weight\n007,cat,0.5\n008,dog,1.25\n010,cat,-3\n"
CELLS = {"id": ["007", "008", "010"], "label": ["cat", "dog", "cat"], "weight": [0.5, 1.25, -3]}


@pytest.fixture
def table_of(tmp_path):
    def table_of(text, read=read_csv):
        (path := tmp_path / "table").write_bytes(text if type(text) is bytes else text.encode())
        return read(DiskFile(str(path)))

    return table_of


def texts_of(column):
    return [cell.decode() for cell in column]


def values_of(table):
    return {
        name: texts_of(column) if (numbers := column.numbers()) is None else numbers.tolist()
        for name, column in table.columns.items()
    }


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded": CLEAN.replace(",", " , "),
    "marked": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Pets, by weight\nExported 2024-01-02,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "comments": "# by hand\n" + CLEAN + "# the end",
    "joined": CLEAN.replace("010", "id,label,weight\n010"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_every_way_to_save_a_table_gives_its_cells(table_of, text):
    assert values_of(table_of(text)) == CELLS


def test_what_a_writer_quotes_comes_back(table_of, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_CELLS", 1)
    rng, pieces = random.Random(0), ["a cat", ",", ";", "\t", '"', "\n", "|", " é ", "#", "7"]
    for separator in ",;\t|" * 10:
        captions = [f"a{''.join(rng.choices(pieces, k=5))}z" for _ in range(rng.choice([2, 150]))]
        rows = [(f"{n}.jpg", caption, n) for n, caption in enumerate(captions)]
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([("f", "c", "n"), *rows])
        assert list(zip(*values_of(table_of(text.getvalue())).values(), strict=True)) == rows


def test_rows_know_their_lines_and_need_no_header(table_of):
    table = table_of('a.jpg,"two\nlines"\n\nb.jpg,"Irises" by Van Gogh\nc.jpg,a 5" nail\nd.jpg\n')
    assert (table.has_header, table.lines.tolist()) == (False, [1, 4, 5, 6])
    assert values_of(table)["1"] == ["two\nlines", '"Irises" by Van Gogh', 'a 5" nail', ""]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('0.jpg,"a cat\n1.jpg,a dog\n2.jpg,a cow', "line 2, has a stray quote.*down to line 4"),
        ('0.jpg,"a cat\n1.jpg,a dog\n2.jpg,a cow"\n3.jpg,x', "line 2, has a stray quote.*line 4"),
        ('0.jpg,"a cat\n1.jpg,"a dog"\n2.jpg,a cow', "line 2, has a stray quote.*line 3"),
        ("0.jpg,a cat\n1.jpg,a dog, asleep\n2.jpg,a cow", "line 3, has 3 cells.*'asleep'"),
    ],
)
def test_a_row_is_never_swallowed_or_cut(table_of, rows, message):
    with pytest.raises(rf.FormatError, match=message):
        table_of(f"file,caption\n{rows}\n")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "+2", "-3"], [1, 2, -3]),
        (["1e3", ".5", "NA"], [1000, 0.5, np.nan]),
        (["TRUE", "false"], [True, False]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["0,05", "1,5"], [0.05, 1.5]),
        (["-3,75", "1.234"], [-3.75, 1234]),
        (["1.234", "2"], [1.234, 2]),
        (["0,5", "1,2"], None),
        (["[1, 2]", "[3, 4]"], [[1, 2], [3, 4]]),
        (["1,234", "2"], None),
        (["01", "2"], None),
        (["9" * 19, "2"], None),
        (["None", "NA"], None),
    ],
)
def test_a_column_is_numbers_only_if_there_is_one_reading(table_of, cells, numbers):
    table = table_of("file\tx\n" + "".join(f"{n}.jpg\t{cell}\n" for n, cell in enumerate(cells)))
    np.testing.assert_equal(table.columns["x"].numbers(), numbers)
    assert texts_of(table.columns["x"]) == cells


def test_a_mistyped_number_is_doubted(table_of):
    table = table_of("file,x,y\n0.jpg,1,a\n1.jpg,1O,b\n2.jpg,0,3\n")
    assert table.columns["x"].doubt()[0] == 1
    assert table.columns["y"].doubt() is None


@pytest.mark.parametrize("odd", ["CAT", "cat.", "\uff43\uff41\uff54"])
def test_a_name_that_is_spelled_in_two_ways_is_doubted(table_of, odd):
    table = table_of(f"file,x,y\n0.jpg,{odd},a\n1.jpg,cat,A\n2.jpg,cat,b\n")
    row, reason = table.columns["x"].doubt()
    assert (row, table.columns["y"].doubt()) == (0, None)
    assert "is spelled 'cat' in other rows" in reason


def test_fractions_in_quotes_are_doubted(table_of):
    table = table_of('{"x": "1", "y": "007"}\n{"x": "0.5", "y": "0"}', read_jsonl)
    assert (table.columns["x"].doubt()[0], table.columns["y"].doubt()) == (1, None)


def test_decimal_commas_in_one_column_make_points_thousands_in_another(table_of):
    table = table_of("file;x;y;z\n0.jpg;0,5;3.000;0.25\n1.jpg;2;12\xa0500;1.125\n")
    assert [values_of(table)[name] for name in "xyz"] == [[0.5, 2], [3000, 12500], [0.25, 1.125]]


def test_a_point_among_semicolons_is_doubted_until_a_cell_shows_what_it_is(table_of):
    column = table_of("file;x\n0.jpg;750\n1.jpg;3.000\n").columns["x"]
    assert (column.numbers(), column.doubt()[0]) == (None, 1)
    assert "thousands" in column.doubt()[1]
    assert values_of(table_of("file;x;y\n0.jpg;750;0.5\n1.jpg;3.000;1\n"))["x"] == [750, 3]
    assert values_of(table_of("file,x\n0.jpg,750\n1.jpg,3.000\n"))["x"] == [750, 3]


def test_two_columns_of_one_name_both_lose_it(table_of):
    with pytest.warns(rf.DataWarning, match="2 different columns named 'x'"):
        table = table_of("file,x,x\n0.jpg,1,2\n")
    assert values_of(table) == {"file": ["0.jpg"], "x.1": [1], "x.2": [2]}


ROWS = [{"id": "7", "n": 1, "box": [1, 2]}, {"n": 2.5, "id": "8", "box": [3, 4], "note": "é\n"}]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, ROWS)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)) + "\r\n",
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps(ROWS, indent=2),
    ],
)
def test_jsonl(table_of, text):
    expected = {"id": ["7", "8"], "n": [1, 2.5], "box": [[1, 2], [3, 4]], "note": ["", "é\n"]}
    assert values_of(table_of(text, read_jsonl)) == expected


@pytest.mark.parametrize("line", ['{"a": ', "3", '{"a":' + "[" * 100_000])
def test_a_bad_line_of_jsonl_is_named(table_of, line):
    with pytest.raises(rf.FormatError, match="line 2, is not"):
        table_of(f'{{"a": 1}}\n{line}\n{{"a": 2}}\n', read_jsonl)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("read", [read_csv, read_jsonl])
def test_any_text_gives_columns_of_one_length_or_a_format_error(table_of, read):
    rng = random.Random(0)
    pieces = [
        *',;\t| "\n\n\r#[]{}:\0',
        "a.jpg",
        "7",
        "0,5",
        "id",
        '{"a":1}\n',
        '{"a":[1]}\n',
        "sep=",
    ]
    for _ in range(300):
        with contextlib.suppress(rf.FormatError):
            table = table_of("".join(rng.choices(pieces, k=rng.randrange(16))), read)
            assert {len(own) for own in values_of(table).values()} <= {len(table.lines)}


def test_limits(table_of, monkeypatch):
    mask = "1 2 " * 100_000  # longer than `csv` allows by itself
    assert texts_of(table_of(f"file,mask\n0.jpg,{mask}3\n").columns["mask"]) == [mask + "3"]
    with pytest.raises(rf.FormatError, match="50,000 columns"):
        table_of("a," * 60_000 + "\n" + "1," * 60_000)
    monkeypatch.setattr(text_table, "MAX_CELLS", 5)
    for text, read in (CLEAN, read_csv), ('{"a": 1}\n' * 6, read_jsonl):
        with pytest.raises(rf.FormatError, match="and 5 cells"):
            table_of(text, read)
