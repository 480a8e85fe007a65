"""Which folders are classes, on a disk, in a glob and in a tar."""

import json
import os
import tarfile
import unicodedata
from pathlib import Path

import pytest
from support import jpegs

import recfeed as rf
from recfeed._sources import splits

(IMAGE,) = jpegs(1, 8, 8)
PETS = ["cat", "dog", "owl"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(*names, content=IMAGE):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def as_tar(folder):
    with tarfile.open(f"{folder}.tar", "w") as tar:
        tar.add(folder, os.path.basename(folder))
    return f"{folder}.tar"


FORMS = {"folder": str, "glob": "{}/**/*.jpg".format, "tar": as_tar}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def labelled(source):
    """Each image's stem, with the name of its class."""
    assert list(next(iter(rf.Loader(source, batch_size=99, workers=0))).targets) == source.targets
    stems = [Path(name).stem for name in source.names]
    names = [source.classes[target] if target >= 0 else None for target in source.targets]
    return dict(zip(stems, names, strict=True))


@pytest.mark.parametrize(
    "pattern",
    [
        "d/{name}/{name}.jpg",
        "d/{name}/day/{name}.jpg",
        "d/images/{name}/{name}.jpg",
        "d/pets/pets/{name}/{name}.jpg",
        "d/train/{name}/{name}.jpg",
        "d/part_{n}/{name}/{name}.jpg",
        "d/{name[0]}/{name}/{name}.jpg",
        "d/{name[0]}/{name}/video/{name}.jpg",
    ],
)
def test_classes_are_found_below_the_folders_that_only_group_them(form, pattern):
    put(*(pattern.format(name=name, n=n) for n, name in enumerate(PETS)))
    put("d/README.md", content="Pets")
    source = rf.open(form("d"))
    assert (source.classes, labelled(source)) == (PETS, {name: name for name in PETS})


def test_a_class_under_its_first_letter_may_have_kinds(form):
    put("d/a/abbey/1.jpg", "d/b/bazaar/indoor/2.jpg", "d/b/bazaar/outdoor/3.jpg")
    expected = {"1": "abbey", "2": "bazaar/indoor", "3": "bazaar/outdoor"}
    assert labelled(rf.open(form("d"))) == expected


@pytest.mark.parametrize("inner", ["{}_1", "{}_upper", "writer"])
def test_letters_may_be_classes(form, inner):
    put(*(f"d/{letter}/{inner.format(letter)}/{letter}.jpg" for letter in "ab"))
    assert labelled(rf.open(form("d"))) == {"a": "a", "b": "b"}


@pytest.mark.parametrize("between", ["", "images/"])
def test_domains_with_the_same_classes_need_a_choice_of_level(form, between):
    domains = ["photo", "sketch"]
    put(*(f"d/{one}/{between}{name}/{one}-{name}.jpg" for one in domains for name in PETS))
    with pytest.raises(rf.FormatError, match="either level.*`classes`"):
        rf.open(form("d"))
    for part, names in enumerate([domains, PETS]):
        found = labelled(rf.open(form("d"), classes=names))
        assert len(found) == 6
        assert found == {stem: stem.split("-")[part] for stem in found}


def test_two_versions_of_a_set_are_not_its_classes(form):
    for version in ("cropped", "whole"):
        put(*(f"d/{version}/{s}/{name}/{name}.jpg" for s in ("train", "val") for name in PETS[:2]))
    with pytest.raises(rf.FormatError, match="either level"):
        rf.open(form("d"), split="train")
    assert sorted(rf.open(form("d"), split="train", classes=PETS).targets) == [0, 0, 1, 1]


@pytest.mark.parametrize("inner", [["day", "night"], [f"take{n}" for n in range(5)]])
def test_classes_may_have_the_same_folders_within(form, inner):
    put(*(f"d/{name}/{each}/{name}.jpg" for name in PETS for each in inner))
    assert rf.open(form("d")).classes == PETS


def test_folders_that_only_start_their_images_ids_are_no_labels_beside_a_table():
    put(*(f"d/0000{n}/0000{n}000{k}.jpg" for n in range(2) for k in range(2)))
    assert rf.open("d").classes == ["00000", "00001"]
    put("d/00000.parquet", content="PAR1")
    with pytest.raises(rf.FormatError, match=r"00000\.parquet"):
        rf.open("d")


@pytest.mark.parametrize(
    "pattern", ["d/{}.jpg", "d/d/{}.jpg", "d/images/{}.jpg", "d/part_{0}/{0}.jpg"]
)
def test_images_with_no_class_folders_have_no_label(form, pattern):
    put(*map(pattern.format, range(3)))
    source = rf.open(form("d"))
    assert (source.classes, source.targets) == (None, [-1] * 3)
    assert rf.open(form("d"), classes=PETS).targets == [-1] * 3


def test_folders_that_each_hold_a_thousand_numbers_are_no_classes(form):
    put(*(f"d/{n // 1000 * 1000:05}/{n:05}.jpg" for n in (0, 999, 1000, 11000)))
    source = rf.open(form("d"))
    assert (source.classes, source.targets) == (None, [-1] * 4)
    assert rf.open(form("d"), classes=["00000", "01000", "11000"]).targets == [0, 0, 1, 2]


@pytest.mark.parametrize(
    "names", [["1000", "2000"], ["01000", "02000", "10000"], ["0000", "0100"], ["00000", "00001"]]
)
def test_other_numbered_folders_are_classes(form, names):
    put(*(f"d/{name}/1.jpg" for name in names))
    assert rf.open(form("d")).classes == names


def test_thousands_on_a_disk_are_classes_unless_they_number_the_images():
    put("d/00000/a.jpg", "d/05000/b.jpg")
    assert rf.open("d").classes == ["00000", "05000"]


def test_ffhq_in_two_sizes_is_not_two_classes(form):
    for size in ("images1024x1024", "thumbnails128x128"):
        put(f"d/{size}/00000/00000.jpg", f"d/{size}/01000/01000.jpg")
    with pytest.raises(rf.FormatError, match="Open one of them"):
        rf.open(form("d"))


def test_the_folders_that_stylegan_writes_are_no_classes():
    put(*(paths := ["d/00000/img00000000.png", "d/00001/img00001000.png"]))
    put("d/dataset.json", content='{"labels": null}')
    assert rf.open("d").targets == [-1, -1]
    put("d/dataset.json", content=json.dumps({"labels": [[path[2:], 7] for path in paths]}))
    with pytest.raises(rf.FormatError, match=r"labels seem to be in dataset\.json"):
        rf.open("d")


def test_cub_is_divided_by_its_file_of_flags():
    paths = [f"00{n + 1}.{name}/{name}_{k}.jpg" for n, name in enumerate(PETS) for k in range(2)]
    put(*(f"d/images/{path}" for path in paths))
    put("d/images.txt", content="".join(f"{n} {path}\n" for n, path in enumerate(paths, 1)))
    put("d/train_test_split.txt", content="6 1\n1 0\n2 1\n3 1\n4 1\n5 0\n")
    with pytest.raises(rf.ConfigError, match="splits 'train', 'test'"):
        rf.open("d")
    train, test = (rf.open("d", split=split) for split in ("train", "test"))
    assert train.names == [f"images/{paths[n]}" for n in (1, 2, 3, 5)]
    assert (train.targets, test.targets, test.classes) == ([0, 1, 1, 2], [0, 2], train.classes)
    assert len(rf.open("d", split="all")) == 6
    put("d/train_test_split.txt", content="1 0\n2 1\n3 2\n")
    with pytest.raises(rf.FormatError, match=r"images\.txt, line 3: .*neither 1"):
        rf.open("d", split="train")


def test_lists_may_have_longer_names():
    put("d/cat/a.jpg", "d/dog/b.jpg")
    put("d/train_list.txt", content="cat/a.jpg 0")
    put("d/val_list.txt", content="dog/b.jpg 1")
    assert labelled(rf.open("d", split="val")) == {"b": "dog"}


def test_classes_may_name_the_folder_itself(form):
    put("owl/1.jpg", "owl/2.jpg")
    assert rf.open(form("owl"), classes=["Cat", "Dog", "Owl"]).targets == [2, 2]


def test_several_folders_of_images_are_a_class_each():
    put("d/cat/a.jpg", "d/owl/b.jpg", "more/dog/c.jpg", "test/d.jpg")
    source = rf.open(["d/*", "more", "test"])
    assert labelled(source) == {"a": "cat", "b": "owl", "c": "dog", "d": None}


def test_folders_that_classes_names_are_classes_whatever_they_look_like(form):
    put("d/train/a.jpg", "d/test/b.jpg")
    assert labelled(rf.open(form("d"), classes=["train", "test"])) == {"a": "train", "b": "test"}
    put("e/train/bus/a.jpg", "e/train/train/b.jpg")
    assert labelled(rf.open(form("e"), classes=["train", "bus"])) == {"a": "bus", "b": "train"}


def test_a_class_may_be_called_train(form):
    put("d/bus/a.jpg", "d/train/b.jpg")
    assert labelled(rf.open(form("d"))) == {"a": "bus", "b": "train"}
    put(*(f"e/{name}/video{n}/1.jpg" for name in ("bus", "car", "train") for n in range(2)))
    assert rf.open(form("e")).classes == ["bus", "car", "train"]
    people = ["Ann", "Bo", "Cy", "Dev", "Ed", "Flo", "Val"]
    put(*(f"f/{name}/1.jpg" for name in people))
    assert rf.open(form("f")).classes == people


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("pets_train/{}", "pets_val/{}", "val"),
        ("train.v2/{}", "val.v2/{}", "val"),
        ("train/{}", "holdout/{}", "holdout"),
        ("{}/train", "{}/test", "test"),
    ],
)
def test_splits_with_other_names_or_within_the_classes_are_kept_apart(form, train, other, split):
    put(*(f"d/{train.format(name)}/{name}.jpg" for name in PETS), f"d/{other.format('dog')}/v.jpg")
    with pytest.raises(rf.ConfigError, match="split='all'"):
        rf.open(form("d"))
    chosen = rf.open(form("d"), split=split)
    assert (chosen.classes, labelled(chosen)) == (PETS, {"v": "dog"})
    assert labelled(rf.open(form("d"), split="train")) == {name: name for name in PETS}
    assert len(rf.open(form("d"), split="all")) == 4


@pytest.mark.parametrize("line", ["{}", "{}.jpg 3", "./images/{}.jpg", "C:\\pets\\{}.jpg\r"])
@pytest.mark.parametrize("place", ["d", "d/meta", "d/labels"])
def test_lists_divide_the_images_of_class_folders(place, line):
    put(*(f"d/images/{name}/{name} {n}.jpg" for name in PETS for n in range(2)))
    lists = {"train": ["owl/owl 0", "cat/cat 1", "owl/owl 0"], "test": ["dog/dog 1", "dog/lost"]}
    for split, paths in lists.items():
        put(f"{place}/{split}.txt", content="\n".join(map(line.format, paths)))
    with pytest.raises(rf.ConfigError, match="splits 'train', 'test'"):
        rf.open("d")
    train = rf.open("d", split="train")
    assert train.names == [f"images/{path}.jpg" for path in lists["train"]]
    assert (train.classes, train.targets) == (PETS, [2, 0, 2])
    assert len(rf.open("d", split="all")) == 6
    with pytest.raises(rf.FormatError, match=r"test\.txt, line 2"):
        rf.open("d", split="test")


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train", "val"),
        ("Training", "Validation"),
        ("train2017", "valid"),
        ("seg_train", "val_set"),
    ],
)
def test_splits_need_a_choice_and_share_one_numbering(form, train, val):
    put(*(f"d/{train}/{name}/{name}.jpg" for name in PETS), f"d/{val}/owl/v.jpg", "d/test/t.jpg")
    with pytest.raises(rf.ConfigError, match=f"splits '{train}'.*'{val}'.*split='all'"):
        rf.open(form("d"))
    chosen = rf.open(form("d"), split="val")
    assert (chosen.classes, labelled(chosen)) == (PETS, {"v": "owl"})
    assert len(rf.open(form("d"), split="train")) == 3
    assert labelled(rf.open(form("d"), split="test")) == {"t": None}
    everything = {"v": "owl", "t": None, **{name: name for name in PETS}}
    assert labelled(rf.open(form("d"), split="all")) == everything
    with pytest.raises(rf.ConfigError, match="no split 'dev'"):
        rf.open(form("d"), split="dev")


@pytest.mark.parametrize(
    "pattern", ["d/{}", "d/pets_{}", "d/{}/images", "d/seg_{0}/seg_{0}", "d/{}2017"]
)
def test_a_split_that_is_opened_alone_has_its_siblings_classes(form, pattern):
    train, val, test = map(pattern.format, ["train", "val", "test"])
    put(f"{train}/cat/a.jpg", f"{train}/dog/b.jpg", f"{val}/dog/c.jpg", f"{val}/owl/d.jpg")
    put(f"{test}/left/e.jpg", f"{test}/right/f.jpg")
    sources = list(map(rf.open, list(map(form, [train, val, test]))))
    assert [source.classes for source in sources] == [PETS, PETS, ["left", "right"]]
    assert [list(source.targets) for source in sources] == [[0, 1], [1, 2], [0, 1]]


def test_a_name_is_one_class_in_either_unicode_form(form):
    composed, apart = (unicodedata.normalize(each, "éléphant") for each in ("NFC", "NFD"))
    put(f"train/{composed}/a.jpg", "train/fox/b.jpg", f"val/{apart}/a.jpg", "val/fox/b.jpg")
    for source in map(rf.open, [form("train"), form("val")]):
        assert (source.classes, labelled(source)) == (
            ["fox", composed],
            {"a": composed, "b": "fox"},
        )


def test_letters_in_two_cases_stay_two_classes():
    put("d/A/1.jpg", "d/a/2.jpg")
    if len(os.listdir("d")) < 2:
        pytest.skip("needs a file system that tells letter cases apart")
    assert rf.open("d", classes=["a", "A"]).targets == [1, 0]
    with pytest.raises(rf.ConfigError, match="'A', which `classes` does not name"):
        rf.open("d", classes=["a", "b"])


def test_a_name_that_classes_has_twice_cannot_number_a_folder():
    put("d/crane/1.jpg", "d/hen/2.jpg")
    with pytest.raises(rf.ConfigError, match="'crane' as the classes 0 and 2"):
        rf.open("d", classes=["crane", "hen", "crane"])


def test_loose_images_that_outnumber_the_folders_are_not_lost():
    put(*(f"d/{n}.jpg" for n in range(5)), "d/thumbs/a.jpg", "d/small/b.jpg")
    with pytest.raises(rf.FormatError, match=r"5 images outside.*rf\.Images\('d'\)"):
        rf.open("d")
    for source in (rf.Images("d"), rf.open("d/**/*.jpg"), rf.open(as_tar("d"))):
        assert (source.classes, source.targets) == (None, [-1] * 7)


def test_images_and_their_masks_are_not_two_classes(form):
    put("d/images/1.jpg", "d/masks/1.jpg", "faces/mask/1.jpg", "faces/no_mask/2.jpg")
    with pytest.raises(rf.FormatError, match=r"rf\.Paired"):
        rf.open(form("d"))
    put("e/train/1.jpg", "e/train_masks/1.jpg")
    with pytest.raises(rf.FormatError, match="train_masks"):
        rf.open(form("e"))
    assert rf.open(form("faces")).classes == ["mask", "no_mask"]


NAMES = ["ant", "bee", "cow"]


@pytest.mark.parametrize("form", [str, as_tar])
@pytest.mark.parametrize(
    ("paths", "content"),
    [
        (["d/labels.csv"], "1\n0\n1\n"),
        (["d/train.csv"], "id,kind\nant,1\nbee,0\ncow,1\n"),
        (["d/images/index.jsonl"], '{"file_name": "ant.jpg"}\n{"file_name": "bee.jpg"}\n'),
        (["d/list.txt"], "images/ant.jpg 1\nimages/bee.jpg 0\n".encode("utf-16")),
        (["d/sheet.xlsx"], b"PK"),
        ([f"d/notes/{name}.json" for name in NAMES], json.dumps({"shapes": []})),
        ([f"d/label_2/{name}.txt" for name in NAMES], "Car 0.0 0"),
        ([f"d/images/{name}.pts" for name in NAMES], "version: 1"),
    ],
)
def test_labels_that_are_not_read_are_not_passed_over(form, paths, content):
    put(*(f"d/images/{name}.jpg" for name in NAMES))
    put(*paths, content=content)
    with pytest.raises(rf.FormatError, match=f"labels.*{Path(paths[0]).name}.*without labels"):
        rf.open(form("d"))
    way_out = rf.Images("d") if form is str else rf.open("d.tar", target=False)
    assert way_out.targets == [-1] * 3


@pytest.mark.parametrize(
    ("paths", "content"),
    [
        ([f"d/{name}.txt" for name in NAMES] + [f"d/{name}.json" for name in NAMES], "1"),
        ([f"d/{name}.jpg.json" for name in NAMES], '{"title": "ant.jpg", "next": "bee.jpg"}'),
        (["d/files.txt"], "ant.jpg\nbee.jpg\ncow.jpg\n"),
        (["d/md5sums.txt", "d/README.txt"], "ant.jpg 12ab\nbee.jpg 34cd\n"),
        (["d/costs.csv"], "day,cost\n1,20\n"),
        (["d/ant.xmp", "d/bee.mov", "d/cow.aae"], "x"),
    ],
)
def test_other_files_beside_photos_are_no_labels(paths, content):
    put(*(f"d/{name}.jpg" for name in NAMES))
    put(*paths, content=content)
    assert rf.open("d").targets == [-1] * 3


def test_a_table_beside_the_splits_counts_for_its_own_split():
    put(*(f"d/{split}/{split}{name}.jpg" for name in NAMES for split in ("train", "test")))
    put("d/train.csv", content="".join(f"train{name},1\n" for name in NAMES))
    with pytest.raises(rf.FormatError, match=r"train\.csv"):
        rf.open("d", split="train")
    assert rf.open("d", split="test").targets == [-1] * 3


def test_a_link_back_to_the_top_is_not_followed():
    put("d/images/cat/a.jpg", "d/images/dog/b.jpg")
    os.symlink("..", "d/images/dog/up")
    assert labelled(rf.open("d")) == {"a": "cat", "b": "dog"}


def test_a_thousand_subsets_of_subsets_still_load():
    pool = rf.Images([IMAGE] * 1201, range(1201))
    while len(pool) > 1:
        pool = pool.subset(slice(1, None))
    assert (pool.names[0], next(iter(rf.Loader(pool, batch_size=1))).targets[0]) == ("1200", 1200)


@pytest.mark.parametrize("url", ["https://dev.example.com/a.rec?sig=1", "s3://pets-val/a.rec"])
def test_another_host_or_bucket_is_never_asked_for_a_sibling(url):
    assert splits.siblings(object(), url) == []  # which has no method to ask it with
