"""`rf.preview` and `recfeed preview`, by the pixels of the sheet."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import AWKWARD, encode, jpegs, picture, write_rec

import recfeed as rf
from recfeed import transforms as T
from recfeed._cli.commands.preview import parse_steps
from recfeed._cli.main import main
from recfeed._tools.preview.sheet import colour_of

SIDE = 96
LEFT, TOP, LINE = 16, 35, 22  # of the first picture; and the caption under each
GREY = np.full((SIDE, SIDE, 3), 90, np.uint8)
BOX = rf.Boxes([[8, 30, 40, 80]], [1])


def stages(source, steps=(), rows=2, **options):
    """The first sample's pictures."""
    sheet = np.asarray(rf.preview(source, steps, size=SIDE, **options))
    tops = range(TOP, TOP + rows * (SIDE + LINE), SIDE + LINE)
    return [sheet[top : top + SIDE, LEFT : LEFT + SIDE] for top in tops]


def extent(tile, label):
    """Left, right and bottom of what has a class's colour. Its name sits on top."""
    rows, columns = np.nonzero((tile[40:] == colour_of(label)).all(2))
    return columns.min(), columns.max() + 1, rows.max() + 41


@pytest.fixture
def written(monkeypatch):
    """Every text that is drawn."""
    texts, draw = [], ImageDraw.ImageDraw.text

    def noting(self, place, text, *arguments):
        texts.append(text)
        draw(self, place, text, *arguments)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", noting)
    return texts


@pytest.mark.parametrize(
    "last",
    [
        [],
        [T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)],
        [T.Compose([T.Normalize(0, 0.2), T.Normalize(1, 3)])],
        [lambda image: image.transpose(2, 0, 1) / np.float32(255)],
    ],
)
def test_the_pictures_are_the_sample_before_and_after_its_steps(last):
    pixels = picture(SIDE, SIDE)
    before, after = stages(rf.Images([encode(pixels, "PNG")]), [T.RandomVerticalFlip(1), *last])
    np.testing.assert_array_equal(before, pixels)
    np.testing.assert_array_equal(after, pixels[::-1])


@pytest.mark.parametrize(
    "source", [[(GREY, BOX)], [(GREY, {"boxes": BOX})], rf.Images([encode(GREY, "PNG")], [BOX])]
)
def test_boxes_are_drawn_where_the_steps_take_them(source, written):
    before, after = stages(source, [T.RandomHorizontalFlip(1)], classes=["ant", "bee"])
    assert extent(before, 1) == (8, 40, 80)
    assert extent(after, 1) == (SIDE - 40, SIDE - 8, 80)
    assert written.count("bee") == 3  # on each box, and in the legend


def test_anchor_targets_are_shown_as_their_boxes():
    anchors = np.array([[48, 48, 30, 30]], np.float32)
    steps = [T.RandomHorizontalFlip(1), rf.detection.SSDTargets(anchors), T.Normalize(0.5, 0.5)]
    assert extent(stages([(GREY, BOX)], steps)[1], 1) == (SIDE - 40, SIDE - 8, 80)


@pytest.mark.parametrize(
    "found",
    [
        {"boxes": BOX, "scores": [0.875]},
        (BOX.xyxy, BOX.labels, np.array([0.875])),
        {"boxes": BOX.xyxy, "labels": BOX.labels + 1, "scores": np.array([0.875])},
    ],
)
def test_predictions_show_their_scores(found, written):
    rf.preview([(GREY, found)], classes=["ant", "bee"])
    assert "bee 0.88" in written


def test_a_mask_tints_its_pixels_and_follows_the_steps():
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[:, :20] = 2
    before, after = stages([(GREY, rf.Mask(mask))], [T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal((before != GREY).any(2), mask > 0)
    np.testing.assert_array_equal(after, before[:, ::-1])


def test_each_view_has_a_row_with_its_own_boxes():
    views = T.Views([T.RandomHorizontalFlip(0)], [T.RandomHorizontalFlip(1), T.Normalize(0.5, 0.5)])
    _, first, second = stages([(GREY, BOX)], [views], rows=3)
    assert (extent(first, 1), extent(second, 1)) == ((8, 40, 80), (SIDE - 40, SIDE - 8, 80))
    assert (second[0] == 90).all()


def test_mixed_samples_name_both_classes(written):
    rf.preview(rf.Images(jpegs(2), ["ant", "bee"]), [T.MixUp(alpha=50.0)])
    assert sum("ant" in text and " + " in text and "bee" in text for text in written) == 2


def test_the_seed_decides_the_sheet_and_a_notebook_can_show_it():
    source, steps = rf.Images(jpegs(20)), [T.RandomResizedCrop(32)]
    first, again, other = (rf.preview(source, steps, seed=seed, size=64) for seed in (1, 1, 2))
    assert first.tobytes() == again.tobytes() != other.tobytes()
    assert first._repr_png_().startswith(b"\x89PNG")


def test_a_card_tells_a_position_from_a_key(tmp_path, written):
    with rf.RecordWriter(tmp_path / "a.rec") as writer:
        for key, encoded in zip((0, 7), jpegs(2), strict=True):
            writer.write(encoded, 3, key=key)
    rf.preview(tmp_path / "a.rec")
    assert "1" in written
    assert [text for text in written if text.startswith("key")] == ["key 7"]


def test_a_small_card_keeps_its_class_and_shows_no_piece_of_its_size(written):
    rf.preview([(GREY, 0)], classes=["magpie"], size=64)
    assert written == ["0", "magpie"]


def test_a_long_class_leaves_room_for_the_size(written):
    rf.preview([(GREY, 0)], classes=["great white shark, " * 9])
    assert written[-1] == f"{SIDE} x {SIDE}"


def test_a_flag_is_written_as_one(written):
    rf.preview([(GREY, True), (GREY, np.False_)])
    assert {"True", "False"} <= set(written)


def test_names_stay_one_line_of_text(written):
    rf.preview(
        [(GREY, 0), (GREY, 1), (GREY, 2)], classes=["a\n\x1b[31m", "\udcff\uf8f0", "x" * 9999]
    )
    assert {r"a\n\x1b[31m", r"\udcff\uf8f0"} <= set(written)
    assert all(text.isprintable() and len(text) < 99 for text in written)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"count": 0}, "count=0"),
        ({"count": 2, "indices": [0]}, "conflicts"),
        ({"indices": [1]}, "indices holds 1"),
        ({"indices": []}, "1 to 256"),
        ({"size": 10**6}, "size="),
        ({"classes": "ant"}, "list of names"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.preview([(GREY, 0)], **options)


def test_the_command_replaces_only_its_own_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    call = ["preview", str(AWKWARD / "12_voc"), "--size", "64"]
    assert main(call) == main(call) == 0
    assert Image.open("preview.png").format == "PNG"
    Image.fromarray(GREY).save("mine.png")
    assert main([*call, "--out", "mine.png"]) == 2
    assert "left as it is" in capsys.readouterr().err
    np.testing.assert_array_equal(Image.open("mine.png"), GREY)


def test_a_bad_sample_is_drawn_as_its_message(tmp_path, capsys, written):
    path = write_rec(tmp_path / "a.rec", [*jpegs(2), b"junk"])
    call = ["preview", str(path), "--out", str(tmp_path / "a.png"), "--samples", "2,0", "--json"]
    assert main(call) == 1
    facts = json.loads(capsys.readouterr().out)
    assert (facts["indices"], facts["bad_samples"][0]["index"]) == ([2, 0], 2)
    assert "cannot be loaded" in written


def test_steps_are_read_as_python_would_build_them():
    text = "RandomResizedCrop(9, ratio=(3/4, 2)), T.RandomApply([Normalize(IMAGENET_MEAN, 1)], p=1)"
    assert parse_steps(text) == [
        T.RandomResizedCrop(9, ratio=(0.75, 2)),
        T.RandomApply([T.Normalize(T.IMAGENET_MEAN, 1)], p=1),
    ]


@pytest.mark.parametrize(
    "text", ["print(1)", "Resize(8).describe()", "Resize", "Resize(", "Resize(1/0)", "(" * 500]
)
def test_steps_are_never_run_as_code(text):
    with pytest.raises(rf.ConfigError, match="--steps"):
        parse_steps(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [("ToTensor()", "Leave it out"), ("v2.Resize(8)", "Did you mean 'Resize'?")],
)
def test_a_foreign_step_gets_advice(text, advice):
    with pytest.raises(rf.ConfigError) as caught:
        parse_steps(text)
    assert advice in str(caught.value)


def test_a_path_is_opened():
    folder = AWKWARD / "13_coco"
    assert rf.preview(folder, size=64) == rf.preview(rf.open(folder), size=64)
