"""Options that conflict, are misspelt or have no meaning are refused on construction."""

import pytest
from support import GOLDEN

import recfeed as rf
from recfeed import transforms as T

REC, LIST, FOLDER = GOLDEN / "cls/jpeg.rec", GOLDEN / "cls/all.lst", GOLDEN / "images"
NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)


def loader(steps=(), **options):
    return rf.Loader(rf.open(REC), steps, batch_size=2, **options)


CONFLICTS = {
    "Normalize uint8": lambda: loader([NORMALIZE], dtype="uint8"),
    "bfloat16 numpy": lambda: loader(dtype="bfloat16"),
    "Normalize channel": lambda: rf.Loader(rf.open(REC, mode="L"), [NORMALIZE], batch_size=1),
    "size max_size": lambda: T.Resize((8, 8), max_size=20),
    "index paths": lambda: rf.open([REC, GOLDEN / "cls/png.rec"], index=REC.with_suffix(".idx")),
    "items targets": lambda: rf.Images(["a.jpg"], [0, 1]),
}

MISSPELT = {
    "shuffle": lambda: loader(shufle=True),
    "on_error": lambda: loader(on_errors="skip"),
    "skip": lambda: loader(on_error="skipp"),
    "NHWC": lambda: loader(layout="nhwc"),
    "max_pixels": lambda: rf.open(REC, max_pixel=1),
    "root": lambda: rf.open(LIST, roots=FOLDER),
    "classes": lambda: rf.ImageFolder(FOLDER, clases=["a"]),
    "targets": lambda: rf.Images(["a.jpg"], target=[0]),
    "vector": lambda: rf.open(REC, labels="vectors"),
    "RGB": lambda: rf.open(REC, mode="rgb"),
    "interpolation": lambda: T.Resize(8, interpolaton="bicubic"),
}


@pytest.mark.parametrize("names", CONFLICTS)
def test_options_that_conflict_are_both_named(names):
    with pytest.raises(rf.ConfigError) as raised:
        CONFLICTS[names]()
    for name in names.lower().split():
        assert name in str(raised.value).lower()


@pytest.mark.parametrize("name", MISSPELT)
def test_a_misspelt_option_gets_the_right_name(name):
    with pytest.raises(rf.ConfigError, match=f"Did you mean '{name}'"):
        MISSPELT[name]()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("classes", "cat"),
        ("classes", {"cat", "dog"}),
        ("classes", []),
        ("mode", "BGR"),
        ("max_pixels", 0),
        ("max_pixels", None),
        ("exif", "yes"),
        ("labels", None),
        ("index", 3),
        ("root", "."),
    ],
)
def test_a_meaningless_value_is_refused(name, value):
    with pytest.raises(rf.ConfigError, match=name):
        rf.open(REC, **{name: value})


IN_ORDER = {
    "classes": (["cat", "dog", "owl"], lambda given: rf.open(FOLDER, classes=given)),
    "path": ([REC, GOLDEN / "cls/png.rec"], rf.open),
    "paths": (["a.tar", "b.tar"], rf.TarShards),
    "items": (["a.jpg", "b.jpg"], rf.Images),
    "targets": (["cat", "dog"], lambda given: rf.Images(["a.jpg", "b.jpg"], given)),
    "weights": ([1, 2], rf.samplers.Weighted),
    "labels": (["cat", "dog"], lambda given: rf.samplers.PK(given, 2, 1)),
    "sizes": ([8, 9], lambda given: rf.samplers.SizeBuckets(given, 1)),
    "mean": ([0.1, 0.2, 0.3], lambda given: T.Normalize(given, [1])),
    "size": ([8, 9], T.CenterCrop),
    "steps": ([T.Resize(9), T.CenterCrop(8)], loader),
}


@pytest.mark.parametrize("kind", [set, dict.fromkeys], ids=["set", "dict"])
@pytest.mark.parametrize("name", IN_ORDER)
def test_a_set_or_a_dict_is_not_taken_for_a_list(name, kind):
    values, make = IN_ORDER[name]
    with pytest.raises(rf.ConfigError, match=f"^{name} is a (set|dict), "):
        make(kind(values))


def test_the_metric_takes_no_set_of_classes():
    with pytest.raises(rf.ConfigError, match="^classes is a set"):
        rf.detection.VOCMeanAP({"cat", "dog"})


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda: loader(drop_last=True), "Use last_batch='discard'"),
        (lambda: loader(transform=NORMALIZE), "Use steps"),
        (lambda: T.ToTensor(), "Leave it out"),
        (lambda: rf.Boxes([], [])["boxes"], "collate='torchvision'"),
    ],
)
def test_a_habit_from_torch_gets_its_remedy(slip, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        slip()


def test_check_is_advised_only_for_what_it_can_find(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"no image")
    for source, steps, is_advised in [
        (rf.Images([tmp_path / "a.jpg"]), [], True),
        (rf.open(REC), [T.RandomCrop(9999)], False),
    ]:
        with pytest.raises(rf.SampleError, match="on_error='skip'") as raised:
            next(iter(rf.Loader(source, steps, batch_size=1, workers=0)))
        assert ("rf.check" in str(raised.value)) == is_advised


def test_a_subclass_that_belongs_to_no_module_takes_its_own_options():
    names = {"rf": rf}
    exec("class Own(rf.Source):\n    def __init__(self, rows): self.rows = rows", names)
    assert names["Own"](rows=3).rows == 3
