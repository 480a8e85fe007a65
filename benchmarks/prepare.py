"""Usage: prepare.py PHOTOS OUT. Write the data of builds.py and gil.py."""

import io
import itertools
import json
import random
import subprocess
import sys
import tarfile
from pathlib import Path

from PIL import Image, ImageOps

import recfeed as rf
from common import BOXES, FACES, PHOTOS


def write_rec(path, jpegs):
    with rf.RecordWriter(path, overwrite=True) as writer:
        for position, jpeg in enumerate(jpegs):
            writer.write(jpeg, position)


def saved(image, kind="JPEG", **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def square(path, side):
    image = ImageOps.fit(Image.open(path).convert("RGB"), (side, side))
    return saved(image, quality=95, subsampling="4:2:0")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.open(path).convert("RGB"), quality=90, exif=exif)


def write_folder(root, jpegs):
    for position, jpeg in enumerate(jpegs):
        (root / str(position % 10)).mkdir(parents=True, exist_ok=True)
        (root / f"{position % 10}/{position}.jpg").write_bytes(jpeg)


def write_tar(path, jpegs, has_fields=True):
    """Each image has a caption and some JSON, or else a class."""
    with tarfile.open(path, "w") as tar:
        for position, jpeg in enumerate(jpegs):
            caption = f"a photo of thing number {position}, seen from the side on a sunny day"
            facts = json.dumps({"similarity": position / len(jpegs), "width": 500, "height": 375})
            fields = {"txt": caption, "json": facts} if has_fields else {"cls": str(position % 10)}
            for ending, data in (
                {"jpg": jpeg} | {k: v.encode() for k, v in fields.items()}
            ).items():
                member = tarfile.TarInfo(f"{position:06}.{ending}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def made_up_label(path, rng):
    """One to five boxes, after the header that GluonCV reads."""
    label = [4, 5, *Image.open(path).size]
    for _ in range(rng.randint(1, 5)):
        width, height = rng.uniform(0.15, 0.7), rng.uniform(0.15, 0.7)
        left, top = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
        label += [rng.randrange(20), left, top, left + width, top + height]
    return label


def write_workloads(out, files):
    """What every `run_*.py` reads. Each set is larger than a processor's caches."""

    def repeated(items, count):
        return list(itertools.islice(itertools.cycle(items), count))

    photos = repeated([path.read_bytes() for path in files], PHOTOS)
    for name, jpegs in (
        ("photos", photos),
        ("faces", repeated([square(p, 112) for p in files], FACES)),
    ):
        write_rec(out / f"{name}.rec", jpegs)
        write_tar(out / f"{name}.tar", jpegs, has_fields=False)
    write_folder(out / "photos", photos)
    (out / "indexed").mkdir(exist_ok=True)
    write_rec(out / "indexed/photos.rec", photos)
    command = [sys.executable, "-m", "recfeed", "index", out / "indexed/photos.rec"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    rng = random.Random(0)
    with rf.RecordWriter(out / "boxes.rec", overwrite=True) as writer:
        for path in repeated(files, BOXES):
            writer.write(path.read_bytes(), made_up_label(path, rng))


def main(photos, out):
    files = sorted(p for p in photos.rglob("*") if p.suffix.lower() in (".jpeg", ".jpg"))
    if len(files) < 256:
        sys.exit(f"{photos} has {len(files)} JPEGs, and at least 256 are needed.")
    out.mkdir(parents=True, exist_ok=True)
    write_workloads(out, files)
    thumbnails = [square(p, 32) for p in files] * -(-8192 // len(files))
    write_rec(out / "thumbnails.rec", thumbnails)
    write_tar(out / "thumbnails.tar", thumbnails)
    write_folder(out / "thumbnails", thumbnails)
    write_tar(out / "captions.tar", [p.read_bytes() for p in files] * -(-1024 // len(files)))
    write_rec(out / "rotated.rec", map(rotated, files[:256]))
    write_rec(out / "png.rec", (saved(Image.open(p).convert("RGB"), "PNG") for p in files[:64]))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
