"""`recfeed demo`."""

from __future__ import annotations

import os
import shlex

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from recfeed import Batch, RecordIO, RecordWriter
from recfeed._cli import benchmark, scenery, terminal
from recfeed._cli.command import Heard, Report, reporting, unwritable
from recfeed._cli.staging import staging
from recfeed.transforms import IMAGENET_MEAN, IMAGENET_STD

_RECORDS, _INDEX, _PICTURE = "demo.rec", "demo.idx", "batch.png"
_SECONDS = 2.4
_COLUMNS, _GAP = 8, 6


@click.command(short_help="Draw a small data set, load it, and show the speed and a batch.")
@click.argument("folder", default="recfeed-demo", type=click.Path(file_okay=False))
@reporting
def demo(heard: Heard, folder: str) -> Report:
    """Draw 384 photo-sized JPEGs, pack them into a .rec, and load them as for training.

    It prints the rate of the first epoch and of later ones, beside a plain Pillow loop that does
    the same work. It takes a few seconds and needs no network.

    It leaves demo.rec, demo.idx and batch.png, a picture of one batch, in FOLDER, which is
    ./recfeed-demo by default. It replaces only files that an earlier demo made.
    """
    try:
        with staging(folder, [_RECORDS, _INDEX, _PICTURE]) as stage:
            source = _pack(os.path.join(stage, _RECORDS))
            result = benchmark.compare(source, _SECONDS)
            with benchmark.training_loader(source) as loader:
                _sheet(next(iter(loader))).save(os.path.join(stage, _PICTURE), compress_level=1)
    except OSError as error:
        raise unwritable(folder, error, "Name another folder: `recfeed demo FOLDER`") from error

    records, picture = os.path.join(folder, _RECORDS), os.path.join(folder, _PICTURE)
    size = terminal.byte_size(os.path.getsize(records))
    before = [
        ("data", f"{records}: {len(source)} drawn JPEGs in {len(scenery.CLASSES)} classes, {size}"),
        ("work", benchmark.WORK),
    ]
    after = [
        ("a batch", picture),
        ("next", f"recfeed info {shlex.quote(records)}"),
        ("", "recfeed bench YOUR_DATA"),
    ]
    facts = {"path": records, "picture": picture, "samples": len(source)}
    view = (terminal.fields(before), "", result.table(), "", terminal.fields(after))
    return Report(facts | {"classes": scenery.CLASSES} | result.facts(), view, result.bad_samples)


def _pack(path: str) -> RecordIO:
    with terminal.progress("Drawing", scenery.COUNT) as advance, RecordWriter(path) as writer:
        for encoded, label in scenery.photos():
            writer.write(encoded, label)
            advance(1)
    return RecordIO(path)


def _sheet(batch: Batch) -> Image.Image:
    """The images as they were delivered, with the normalising undone, each under its label."""
    levels = (batch.images.transpose(0, 2, 3, 1) * IMAGENET_STD + IMAGENET_MEAN) * 255
    images = levels.round().clip(0, 255).astype(np.uint8)
    step = images.shape[1] + _GAP
    rows = -(-len(images) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * step + _GAP, rows * step + _GAP), "#14161c")
    draw, font = ImageDraw.Draw(sheet, "RGBA"), ImageFont.load_default(15)
    for place, (image, label) in enumerate(zip(images, batch.targets, strict=True)):
        x, y = _GAP + place % _COLUMNS * step, _GAP + place // _COLUMNS * step
        sheet.paste(Image.fromarray(image), (x, y))
        caption = f"{label} {scenery.CLASSES[label]}"
        right = x + 18 + draw.textlength(caption, font)
        draw.rounded_rectangle((x + 6, y + 6, right, y + 28), 5, (0, 0, 0, 140))
        draw.text((x + 12, y + 8), caption, "white", font)
    return sheet
