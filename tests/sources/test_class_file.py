"""Files of class names, as people and spreadsheets write them."""

import pytest
from support.box_sets import put, yolo

import recfeed as rf


def classes(root, content, label=0):
    put(yolo(root, "images/a", text=f"{label} 0.5 0.5 0.5 0.5") / "classes.txt", content)
    return rf.open(root).classes


@pytest.mark.parametrize(
    "content",
    [
        "# The pets\ncat\n\n// more\nbig dog  # not wolves\n####\nowl",
        "class_name\ncat\nbig dog\nowl",
        "Classes:\n- cat\n- big dog\n- owl",
        "Our pet classes\n\ncat\nbig dog\nowl",
        "Pets\n====\ncat\nbig dog\nowl",
        "0 cat\n1 big dog\n2 owl",
        "names:\n  2: owl\n  0: cat\n  1: 'big dog'",
        "1. cat\n2. big dog\n3. owl",
        "id name\n0 cat\n1 big dog\n2 owl",
        "0\tcat\n1\tbig dog\n2\towl",
        "cat,0\nowl,2\nbig dog,1",
        ",0\n0,cat\n1,big dog\n2,owl",
        "sep=;\r\nPets;;\r\nid;colour;name\r\n0;red;cat\r\n1;tan;big dog\r\n2;grey;owl\r\n;;\r\n",
        "```csv\nPets,\n,\nid,name\n0,cat\n1,big dog\n2,owl\n,\n```",
        "name,colour\ncat,red\nbig dog,tan\nowl,grey",
        '"cat",,\n"big dog",,\n"owl",,\n,,\n',
        '"classes"\r"cat"\r"big\xa0dog"\r"owl"\r\x1a',
        "cat, big dog, owl",
        "['cat', 'big dog', 'owl']",
        "cat\r\r\nbig dog\r\r\nowl\r\r\n",
        *(
            "cat\nbig dog\nowl".encode(name)
            for name in ("utf-16", "utf-16-be", "utf-32", "utf-8-sig")
        ),
    ],
)
def test_each_form_gives_the_clean_list(tmp_path, content):
    assert classes(tmp_path, content) == ["cat", "big dog", "owl"]


@pytest.mark.parametrize(
    "names",
    [
        ["#", "C#", ",", ";", '"', "-", "'", ":", "=", "//"],
        ["date", "name", "label"],
        ["#cats", "#dogs"],
        ["#1", "seat"],
        ["0", "1", "2"],
        ["1 euro", "2 euros"],
        ["10 km", "30 km", "50 km"],
        ["4:3", "16:9"],
        ["1.5 V", "2.5 V"],
        ["001.Albatross", "002.Auklet"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ["crane", "hen", "crane"],
        ["first class", "economy"],
        ["name"],
    ],
)
def test_real_classes_are_kept(tmp_path, names):
    assert classes(tmp_path, "\n".join(names)) == names


@pytest.mark.parametrize("first", ["name", "label", "#cats", "Pet names"])
def test_a_doubtful_first_line_is_a_class_only_if_the_labels_or_quotes_say_so(tmp_path, first):
    expected = [first, "date", "photo"]
    assert classes(tmp_path, "\n".join(expected), label=2) == expected
    with pytest.raises(rf.FormatError, match=f"classes.txt, line 1: '{first}' may be a"):
        classes(tmp_path, "\n".join(expected))
    assert classes(tmp_path, f'"{first}"\ndate\nphoto') == expected


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("Pets\n\ncat\ndog", "line 1: 'Pets' may be a header or a title"),
        ("0\ncat\ndog", "line 1: '0' may be a header"),
        ("1: cat\n3: dog", "line 2: '3: dog' is not the name of the class 2"),
        ("id,name\n0,cat\n1,dog\n2,owl\nTotal: 3", "line 5: 'Total: 3' has no number"),
        ("none\n1 cat\n2 dog", "line 1: 'none' has no number"),
        ("cat\nhérisson".encode("cp1252"), "line 2, is not valid UTF-8"),
        ("中\n丮".encode("utf-16-le"), "another encoding"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, content, reason):
    with pytest.raises(rf.FormatError, match=reason):
        classes(tmp_path, content)
