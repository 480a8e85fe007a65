"""`recfeed demo`."""

from __future__ import annotations

import os
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from recfeed import Batch, RecordIO, RecordWriter
from recfeed._cli import benchmark, terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body, unwritable
from recfeed._cli.demo_data.landscapes import CLASSES, COUNT, photos
from recfeed._cli.demo_data.sample_sets import SETS, scenes_of
from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._tools.writer.sets import staged_into
from recfeed.transforms import IMAGENET_MEAN, IMAGENET_STD

_RECORDS, _PICTURE = "demo.rec", "batch.png"
_MARKER, _STAGE = ".recfeed-demo", ".recfeed-demo.tmp"
_MARKER_TEXT = "Each `recfeed demo` replaces demo.rec, demo.idx and batch.png in this folder.\n"
_SECONDS = 2.4
_COLUMNS, _GAP = 8, 6


@click.command(short_help="Draw a small data set, load it, and show the speed and a batch.")
@click.argument("folder", default="recfeed-demo", type=click.Path(file_okay=False))
@command_body
def demo(warning_log: WarningLog, folder: str) -> CommandResult:
    """Draw 384 photo-sized JPEGs, pack them into a .rec, and load them as for training.

    It prints the speed of the first epoch and of later ones, as `recfeed bench` does. It takes a
    few seconds and needs no network.

    FOLDER is ./recfeed-demo by default, and must be new, empty or an earlier demo's. Each run
    replaces demo.rec, demo.idx and batch.png, which is a picture of one batch. It also writes the
    small sets that the manual's examples read, unless they are there already: photos, photos.csv,
    photos.tar, yolo, coco, voc and segmentation.
    """
    try:
        with staged_into(validate.path("FOLDER", folder), _STAGE, _require_demo_folder) as stage:
            Path(stage, _MARKER).write_text(_MARKER_TEXT)
            source = _pack(os.path.join(stage, _RECORDS))
            scenes = scenes_of(source)
            for name, write in SETS.items():
                if not os.path.lexists(os.path.join(folder, name)):
                    write(Path(stage, name), scenes)
            result = benchmark.compare(source, _SECONDS)
            with benchmark.training_loader(source) as loader:
                _sheet(next(iter(loader))).save(os.path.join(stage, _PICTURE), compress_level=1)
    except OSError as error:
        raise unwritable(folder, error, "Name another folder: `recfeed demo FOLDER`") from error

    records, picture = os.path.join(folder, _RECORDS), os.path.join(folder, _PICTURE)
    size = terminal.byte_size(os.path.getsize(records))
    before = [
        ("data", f"{records}: {len(source)} drawn JPEGs in {len(CLASSES)} classes, {size}"),
        ("work", benchmark.WORK),
    ]
    after = [
        ("a batch", picture),
        ("small sets", f"{', '.join(SETS)}, for the manual's examples"),
        ("next", terminal.suggestion("info", records)),
        ("", "recfeed bench YOUR_DATA"),
    ]
    facts = {"path": records, "picture": picture, "samples": len(source)}
    view = (terminal.fields(before), "", result.table(), "", terminal.fields(after))
    return CommandResult(facts | {"classes": CLASSES} | result.facts(), view, result.bad_samples)


def _require_demo_folder(folder: str) -> None:
    names = sorted({*os.listdir(folder)} - {_STAGE})
    if names and _MARKER not in names:
        raise ConfigError(
            f"{folder} holds {names[0]} and is not an earlier demo's folder, so it is left as it "
            "is. Name a new or empty folder: `recfeed demo FOLDER`."
        )


def _pack(path: str) -> RecordIO:
    with terminal.progress("Drawing", COUNT) as advance, RecordWriter(path) as writer:
        for encoded, label in photos():
            writer.write(encoded, label)
            advance(1)
    return RecordIO(path)


def _sheet(batch: Batch) -> Image.Image:
    """Lay out the batch's images with their labels, with the normalising undone."""
    levels = (batch.images.transpose(0, 2, 3, 1) * IMAGENET_STD + IMAGENET_MEAN) * 255
    images = levels.round().clip(0, 255).astype(np.uint8)
    step = images.shape[1] + _GAP
    rows = -(-len(images) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * step + _GAP, rows * step + _GAP), "#14161c")
    draw, font = ImageDraw.Draw(sheet, "RGBA"), ImageFont.load_default(15)
    for position, (image, label) in enumerate(zip(images, batch.targets, strict=True)):
        x, y = _GAP + position % _COLUMNS * step, _GAP + position // _COLUMNS * step
        sheet.paste(Image.fromarray(image), (x, y))
        caption = f"{label} {CLASSES[label]}"
        right = x + 18 + draw.textlength(caption, font)
        draw.rounded_rectangle((x + 6, y + 6, right, y + 28), 5, (0, 0, 0, 140))
        draw.text((x + 12, y + 8), caption, "white", font)
    return sheet
