"""A data set of each kind, to be read both from a disk and from a URL."""

import shutil
import warnings

import numpy as np

import recfeed as rf
from recfeed import transforms as T
from recfeed._sources.recordio.rec import MAGIC
from recfeed._tools.seek_index import write_seek_file
from support import DATA, encode, jpegs, picture, write_rec
from support.tar_shards import write_shards

IMAGES = jpegs(24)
STEPS = [T.RandomResizedCrop(16)]
# By the path to open. The masks have an opener of their own.
KINDS = [
    *("plain.rec", "indexed.rec", "no index.rec", "parts/*.rec", "tars/s-{000..002}.tar", "tars"),
    *("folder", "folder/*/*.jpg", "list.lst", "faces", "pairs.bin", "voc", "coco/instances.json"),
    *("yolo/data.yaml", "boxes.rec", "masks", "folder.zip", "table.csv"),
]


def index(source):
    return write_seek_file(source, 1, lambda _: None)


def write_every_kind(root):
    # The magic word splits a record into frames, and one is larger than a first request.
    odd = [image + bytes(-len(image) % 4) + MAGIC * 3 + b"end" for image in IMAGES[:2]]
    write_rec(root / "plain.rec", [*IMAGES, *odd, IMAGES[0] + bytes(3 << 20)])
    index(rf.open(write_rec(root / "indexed.rec", IMAGES)))
    write_rec(root / "no index.rec", [*odd, *IMAGES])
    (root / "no index.idx").unlink()
    for name in (
        "parts",
        "tars",
        "folder/a b",
        "folder/c#1%",
        "yolo/images/val",
        "yolo/labels/val",
        "masks",
    ):
        (root / name).mkdir(parents=True)
    for part in range(20):
        write_rec(root / f"parts/{part:02}.rec", IMAGES[part : part + 2])
    write_shards(root / "tars", IMAGES, 8)
    index(rf.open(root / "tars/s-001.tar"))
    names = [f"folder/{'a b' if n % 2 else 'c#1%'}/{n}.jpg" for n in range(6)]
    for n, name in enumerate(names):
        (root / name).write_bytes(IMAGES[n])
        (root / f"yolo/images/val/{n}.jpg").write_bytes(IMAGES[n])
        (root / f"yolo/labels/val/{n}.txt").write_text(f"{n % 2} 0.5 0.5 0.{n + 3} 0.5\n")
        (root / f"masks/{n}.png").write_bytes(encode(picture(40, 56, n, 1) // 64, "PNG"))
    index(rf.open(root / "folder"))
    index(rf.open(shutil.make_archive(root / "folder", "zip", root, "folder")))
    (root / "list.lst").write_text("".join(f"{n}\t{n}\t{name}\n" for n, name in enumerate(names)))
    (root / "table.csv").write_text("file,label\n" + "".join(f"{n},{n[7]}\n" for n in names))
    index(rf.open(root / "table.csv")._apart()[0])
    (root / "yolo/data.yaml").write_text("val: ../yolo/images/val\nnames: [cat, dog]\n")
    shutil.copytree(DATA / "awkward/09_face_layout", root / "faces")
    shutil.copytree(DATA / "awkward/12_voc", root / "voc")
    shutil.copytree(DATA / "awkward/13_coco", root / "coco")
    shutil.copy(DATA / "golden/face/pairs_bytes.bin", root / "pairs.bin")
    for suffix in (".rec", ".idx"):
        shutil.copy(DATA / f"golden/det/basic{suffix}", root / f"boxes{suffix}")
    return root


def open_kind(root, kind, **options):
    if kind == "masks":
        images = [f"yolo/images/val/{n}.jpg" for n in range(6)]
        return rf.Images(images, root=root, masks=[f"masks/{n}.png" for n in range(6)], **options)
    return rf.open(f"{root}/{kind}", **options)


def _plain(value):
    if isinstance(value, rf.Boxes):
        return value.xyxy.tolist(), value.labels.tolist()
    return np.asarray(value.array if isinstance(value, rf.Mask) else value).tolist()


def all_about(root, kind, options=None, **loading):
    """Whatever a user can learn of a data set, warnings included, as plain values."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", rf.DataWarning)
        source = open_kind(root, kind, storage_options=options)
        loading = {"batch_size": 5, "shuffle": True, "collate": "list", "workers": 2, **loading}
        with rf.Loader(source, STEPS, **loading) as loader:
            batches = [[list(map(_plain, field)) for field in batch] for batch in loader]
            facts = {"batches": batches, "tables": loader.stats()["tables"]}
        facts |= {"targets": list(map(_plain, source.targets)), "sizes": list(source.sizes)}
        facts |= {"classes": list(source.classes or ()), "last": source.read(-1)[0]}
        facts["names"] = [name.rpartition("/")[2] for name in source.names]
    return facts, sum(warning.category is rf.DataWarning for warning in heard)
