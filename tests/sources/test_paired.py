"""`rf.Paired`: how files are paired, and what the steps do to masks and second images."""

import numpy as np
import pytest
from PIL import Image
from support import encode, picture
from support.pairs import COUNT, SCALE, enlarged, labels_of, loaded, save, with_masks, with_targets

import recfeed as rf
from recfeed import transforms as T

EXACT_MOVES = [
    T.Pad((2, 1, 0, 3), padding_mode="reflect"),
    T.RandomCrop(16),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomRotate90(),
]
UNCHANGED = T.Map(lambda image, target: (image, target))


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_folders_are_paired_by_relative_path_whatever_the_endings(tmp_path):
    for number, name in enumerate(["a/1", "a/2", "b/1"]):
        save(tmp_path / f"images/{name}.JPG", picture(8, 8))
        save(tmp_path / f"masks/{name}.png", np.full((8, 8), number, np.uint8))
    source = rf.Paired("images", masks="masks")
    assert list(source.names) == ["a/1.JPG", "a/2.JPG", "b/1.JPG"]
    assert [mask.array[0, 0] for _, mask in source] == [0, 1, 2]
    assert source.fields == {"image": "image", "target": "mask"}


def test_globs_are_paired_by_what_their_wildcards_match(tmp_path):
    for number, name in enumerate(["ulm/ulm_1", "ulm/ulm_10", "jena/jena_1"]):
        save(tmp_path / f"left/{name}_leftImg8bit.png", np.full((4, 4, 3), number, np.uint8))
        save(tmp_path / f"fine/{name}_gtFine_labelIds.png", np.full((4, 4), number, np.uint8))
        save(tmp_path / f"fine/{name}_gtFine_color.png", picture(4, 4))
    source = rf.open("left/**/*_leftImg8bit.png", masks="fine/**/*_gtFine_labelIds.png")
    assert sorted((image[0, 0, 0], mask.array[0, 0]) for image, mask in source) == [
        (number, number) for number in range(3)
    ]


def test_masks_beside_their_images_are_no_images(tmp_path):
    for name in "ab":
        save(tmp_path / f"set/{name}.png", picture(4, 4))
        save(tmp_path / f"set/{name}_mask.png", np.ones((4, 4), np.uint8))
    assert list(rf.Paired("set", masks="set/*_mask.png").names) == ["a.png", "b.png"]


@pytest.mark.parametrize(("removed", "lone"), [("masks", "images"), ("images", "masks")])
def test_an_unpaired_file_is_named_on_opening(tmp_path, removed, lone):
    with_masks(tmp_path)
    (tmp_path / removed / "2.png").unlink()
    with pytest.raises(rf.FormatError, match=rf"{lone}/2\.png has no partner"):
        rf.Paired("images", masks="masks")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either masks or targets"),
        ({"masks": "masks", "targets": "masks"}, "either masks or targets"),
        ({"targets": "masks", "remap": {1: 0}}, "remap works only with masks"),
        ({"targets": "masks", "draft": True}, "draft works only with masks"),
        ({"masks": "masks", "remap": [1]}, "remap"),
        ({"masks": "masks", "remap": {1: 0.5}}, "remap"),
        ({"masks": "masks", "mask_fill": "0"}, "mask_fill"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, cause):
    with_masks(tmp_path)
    with pytest.raises(rf.ConfigError, match=cause):
        rf.Paired("images", **options)


def test_parallel_folders_are_not_taken_for_classes(tmp_path):
    with_masks(tmp_path / "a")
    with_targets(tmp_path / "b")
    with pytest.raises(rf.FormatError, match=r"rf\.Paired.* a/images with masks='a/masks'"):
        rf.open("a")
    with pytest.raises(rf.FormatError, match=r"rf\.Paired.* b/LR with targets='b/HR'"):
        rf.open("b")
    assert rf.open("b", classes=["HR", "LR"]).classes == ["HR", "LR"]


@pytest.mark.parametrize("more", [[], [UNCHANGED]])
def test_a_mask_stays_on_its_pixels(tmp_path, more):
    with_masks(tmp_path)
    steps = [T.Resize((50, 33), interpolation="nearest"), *more, *EXACT_MOVES]
    images, masks = loaded(rf.Paired("images", masks="masks"), steps, COUNT * len(more))
    assert masks.dtype == np.int64
    assert np.array_equal(masks, labels_of(images))


def test_a_resized_mask_is_pillows(tmp_path):
    _, masks = with_masks(tmp_path)
    steps = [T.Resize((71, 30)), T.CenterCrop((21, 30))]
    expected = [np.array(Image.fromarray(m).resize((30, 71), Image.NEAREST))[25:46] for m in masks]
    assert np.array_equal(loaded(rf.Paired("images", masks="masks"), steps)[1], expected)


@pytest.mark.parametrize("fill", [None, -100, 1])
@pytest.mark.parametrize("kind", ["grey", "palette", "deep"])
def test_remap_gives_classes_and_the_fill_for_all_else(tmp_path, kind, fill):
    stored = np.uint8([[7, 8, 9, 255]])
    save(tmp_path / "images/a.png", picture(1, 4))
    mask = Image.fromarray(stored.astype(np.uint16) if kind == "deep" else stored)
    if kind == "palette":
        mask.putpalette(picture(1, 256).tobytes())
    (tmp_path / "masks").mkdir()
    mask.save("masks/a.png")
    source = rf.Paired("images", masks="masks", remap={7: 0, 8: 300}, mask_fill=fill)
    other = fill or (0 if kind == "deep" else 255)
    assert source[0][1].array.tolist() == [[0, 300, other, other]]
    _, masks = loaded(source, [T.Pad((1, 0, 0, 0))], in_python=kind == "deep")
    assert masks.tolist() == [[[other, 0, 300, other, other]]]


@pytest.mark.parametrize("more", [[], [UNCHANGED]])
def test_max_class_share_draws_again_while_one_class_dominates(tmp_path, more):
    mask = np.ones((8, 32), np.uint8)
    mask[:, 16:] = 2
    mask[:4, :8] = 255
    for number in range(200):
        save(tmp_path / f"images/{number}.png", np.zeros((8, 32), np.uint8))
        save(tmp_path / f"masks/{number}.png", mask)

    def mixed(share):
        steps = [*more, T.RandomCrop(8, max_class_share=share)]
        _, crops = loaded(rf.Paired("images", masks="masks"), steps, 200 * len(more))
        ones, twos = ((crops == label).sum((1, 2)) for label in (1, 2))
        return np.mean(np.maximum(ones, twos) <= 0.75 * (ones + twos))

    # Five of the 25 places are mixed enough, and there are eleven draws.
    assert mixed(None) == pytest.approx(0.2, abs=0.09)
    assert mixed(0.75) == pytest.approx(1 - 0.8**11, abs=0.06)


def test_max_class_share_needs_a_mask():
    with pytest.raises(rf.RecfeedError, match="max_class_share"):
        loaded(rf.Images([encode(picture(9, 9))]), [T.RandomCrop(8, max_class_share=0.5)])


@pytest.mark.parametrize("more", [[], [UNCHANGED]])
@pytest.mark.parametrize("options", [{}, {"workers": 0}, {"isolation": "process", "workers": 1}])
def test_a_second_image_gets_the_geometry_at_its_own_scale(tmp_path, more, options):
    with_targets(tmp_path)
    steps = [T.Pad(2, fill=9), *EXACT_MOVES[1:3], *more, *EXACT_MOVES[3:]]
    small, large = loaded(rf.Paired("LR", targets="HR"), steps, COUNT * len(more), **options)
    assert large.shape == (COUNT, 16 * SCALE, 16 * SCALE, 3)
    assert np.array_equal(large, list(map(enlarged, small)))


def test_a_second_image_is_resized_as_pillow_does(tmp_path):
    _, targets = with_targets(tmp_path)
    _, large = loaded(rf.Paired("LR", targets="HR"), [T.Resize((7, 11), interpolation="bicubic")])
    expected = [np.array(Image.fromarray(own).resize((33, 21), Image.BICUBIC)) for own in targets]
    assert np.abs(large.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("more", [[], [UNCHANGED]])
def test_colours_reach_the_second_image_only_through_both(tmp_path, more):
    images, targets = (np.float32(own).transpose(0, 3, 1, 2) for own in with_targets(tmp_path))
    source, steps = rf.Paired("LR", targets="HR"), [T.RandomInvert(1), T.Normalize(0.5, 0.25)]
    options = {"dtype": "float32", "layout": "NCHW", "in_python": COUNT * len(more)}
    small, large = loaded(source, [*more, *steps], **options)
    assert np.allclose(small, (0.5 - images / 255) * 4, atol=1e-5)
    assert np.allclose(large, targets / 255, atol=1e-6)
    _, large = loaded(source, [*more, T.Both(*steps)], **options)
    assert np.allclose(large, (0.5 - targets / 255) * 4, atol=1e-5)


def test_both_gives_the_two_images_the_same_draws(tmp_path):
    images, _ = with_targets(tmp_path)
    step = T.Both(T.ColorJitter(0.5, 0, 0.5, 0.2), T.RandomHorizontalFlip(), T.RandomErasing())
    small, large = loaded(rf.Paired("LR", targets="HR"), [step])
    assert not np.array_equal(small, images)
    assert np.array_equal(large, list(map(enlarged, small)))


@pytest.mark.parametrize("more", [[], [UNCHANGED]])
def test_pairs_keep_stored_values(tmp_path, more):
    values = np.random.default_rng(0).integers(0, 65536, (20, 28), np.uint16)
    save(tmp_path / "LR/a.png", values)
    save(tmp_path / "HR/a.png", enlarged(values))
    source = rf.Paired("LR", targets="HR", mode="stored")
    assert np.array_equal(source[0][1][..., 0], enlarged(values))
    assert source[0][1].dtype == np.uint16
    steps = [*more, *EXACT_MOVES[1:], T.Both(T.Normalize(1000, 2))]
    small, large = loaded(source, steps, len(more), dtype="float32")
    assert np.isin(small * 2 + 1000, values).all()
    assert np.array_equal(large[0], enlarged(small[0]))


@pytest.mark.parametrize(
    ("option", "cause"), [("masks", "Give them one size"), ("targets", "no whole multiple")]
)
def test_a_partner_that_does_not_fit_is_its_samples_error(tmp_path, option, cause):
    with_masks(tmp_path)
    save(tmp_path / "masks/1.png", np.ones((41, 56), np.uint8))
    (tmp_path / "masks/4.png").write_bytes((tmp_path / "masks/4.png").read_bytes()[:90])
    source = rf.Paired("images", **{option: "masks"})
    with pytest.warns(UserWarning), rf.Loader(source, batch_size=6, on_error="skip") as loader:  # noqa: PT030
        assert [batch.indices.tolist() for batch in loader] == [[0, 2, 3, 5]]
    assert cause in str(loader.errors[0])
    assert "masks/4.png" in str(loader.errors[1])
