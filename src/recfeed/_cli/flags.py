"""The flag for each option of a source, and messages that name flags in place of options."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import numpy as np

from recfeed._cli import terminal
from recfeed._core.errors import ConfigError, printable
from recfeed._io import DiskFile
from recfeed._sources.chunk import CHANNELS
from recfeed._sources.class_file import read_class_names


class _Flag(NamedTuple):
    name: str
    applies_to: str
    help: str
    settings: dict[str, Any]  # for `click.option`
    value: Callable[[Any], Any] = lambda given: given


def _class_names(given: str) -> list[str]:
    if os.path.isfile(given) or given.lower().endswith((".txt", ".names")):
        return read_class_names(DiskFile(given))
    return [name.strip() for name in given.split(",") if name.strip()]


def _storage_options(pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            # What was given is not repeated, since it may be a secret.
            raise ConfigError("--storage-option takes NAME=VALUE, such as anon=true.")
        try:
            options[name] = json.loads(text)
        except (ValueError, RecursionError):
            options[name] = text
    return options


def _numbers(given: str) -> Any:
    """Read "255" as a number, and "0,4095" as a tuple. The source checks them."""
    try:
        numbers = tuple(json.loads(f"[{given.strip('()[]')}]"))
    except (ValueError, RecursionError):
        raise ConfigError(f"{given!r} is not numbers with commas between them.") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _remap(given: str) -> dict[int, int]:
    try:
        pairs = (pair.split(":") for pair in given.strip("{}, ").split(","))
        return {int(value): int(number) for value, number in pairs}
    except ValueError:
        raise ConfigError(f"{given!r} is not values with their classes, such as 7:0,8:1.") from None


_FOLDER = {"type": click.Path(), "metavar": "FOLDER"}
# The flag for each option of a source.
FLAGS = {
    "root": _Flag(
        "--root",
        ".lst files and tables",
        "The folder that the paths in a .lst or a table start from. [default: the "
        "file's own folder]",
        _FOLDER,
    ),
    "image": _Flag(
        "--image",
        "tables",
        "The column of a table that has the images, or a template such as 'train/{id}.jpg'.",
        {"metavar": "COLUMN"},
    ),
    "images": _Flag(
        "--images",
        "COCO files",
        "The folder that has the images of a COCO file. [default: found beside the file]",
        _FOLDER,
    ),
    "split": _Flag(
        "--split",
        "sets with splits",
        "The split to open, such as train or val. `all` opens every split.",
        {"metavar": "NAME"},
    ),
    "config": _Flag(
        "--config",
        "Hugging Face folders",
        "The config of a Hugging Face folder to open. [default: the folder's default one]",
        {"metavar": "NAME"},
    ),
    "index": _Flag(
        "--index",
        ".rec files",
        "The .idx file of a .rec. `none` scans the .rec instead. [default: the one beside it]",
        {"type": click.Path(), "metavar": "FILE"},
        lambda given: given != "none" and given,
    ),
    "labels": _Flag(
        "--labels",
        ".rec and .lst files",
        "The kind of label that a .rec or a .lst holds. [default: auto]",
        {"type": click.Choice(["auto", "class", "float", "vector", "boxes"])},
    ),
    "normalized": _Flag(
        "--pixel-boxes",
        ".rec and .lst files",
        "Read the boxes of a .rec or a .lst as pixels, and not as fractions of the image.",
        {"is_flag": True},
        lambda _: False,
    ),
    "target": _Flag(
        "--target",
        "tars and tables",
        "The ending of a tar's members or a table's column that has the targets, or `none`. "
        "Columns with commas between them make a vector.",
        {"metavar": "NAME"},
        lambda given: given != "none" and (given.split(",") if "," in given else given),
    ),
    "masks": _Flag(
        "--masks",
        "folders and globs of images",
        "The folder or the glob that has a mask for each image.",
        {"metavar": "PATH"},
    ),
    "targets": _Flag(
        "--targets",
        "folders and globs of images",
        "The folder or the glob that has a second image for each image.",
        {"metavar": "PATH"},
    ),
    "remap": _Flag(
        "--remap",
        "sets that are opened with --masks",
        "The class for each value in the masks, such as 7:0,8:1. Any other becomes the fill.",
        {"metavar": "VALUE:CLASS,..."},
        _remap,
    ),
    "mask_fill": _Flag(
        "--mask-fill",
        "sets that are opened with --masks",
        "The value that masks are padded with. [default: 255 for maps of classes, otherwise 0]",
        {"metavar": "NUMBER"},
        _numbers,
    ),
    "missing_labels": _Flag(
        "--missing-labels",
        "VOC and YOLO sets",
        "Give an image with no label file no objects (empty), or leave it out (skip). "
        "`auto` is as `empty`, but refuses a set that lacks most label files. [default:"
        " auto]",
        {"type": click.Choice(["auto", "empty", "skip"])},
    ),
    "scale_boxes": _Flag(
        "--scale-boxes",
        "VOC and COCO sets",
        "Whether to scale the boxes of an image whose size differs from its "
        "annotation's. [default: decided from the sizes and the boxes]",
        {"type": click.Choice(["yes", "no"])},
        lambda given: given == "yes",
    ),
    "task": _Flag(
        "--task",
        "COCO and YOLO sets",
        "What to read besides boxes: masks, keypoints, or YOLO's rotated boxes. [default: detect]",
        {"type": click.Choice(["detect", "segment", "pose", "obb"])},
    ),
    "flip_index": _Flag(
        "--flip-index",
        "COCO and YOLO sets",
        "For each keypoint, the one that takes its place in a mirror image, such as 0,2,1.",
        {"metavar": "NUMBERS"},
        lambda given: np.atleast_1d(_numbers(given)),
    ),
    "box_format": _Flag(
        "--box-format",
        "tables",
        "How a table's boxes are stored: xyxy, xywh, cxcywh or yxyx, or as fractions with "
        "normalized_ before that.",
        {"metavar": "FORMAT"},
    ),
    "kpt_shape": _Flag(
        "--kpt-shape",
        "YOLO sets",
        "How many keypoints follow each YOLO box, and how many numbers each has.",
        {"metavar": "COUNT,NUMBERS"},
        _numbers,
    ),
    "classes": _Flag(
        "--classes",
        "sets with classes",
        "The class names in order: with commas, or a file with one on each line.",
        {"metavar": "NAMES"},
        _class_names,
    ),
    "mode": _Flag(
        "--mode",
        "images",
        "The channels to decode to. `stored` keeps each file's own values. [default: RGB]",
        {"type": click.Choice(list(CHANNELS))},
    ),
    "exif": _Flag(
        "--exif",
        "images",
        "Apply or ignore the EXIF rotation of every image. [default: apply it, unless "
        "an annotation describes the stored picture]",
        {"type": click.Choice(["apply", "ignore"])},
        lambda given: given == "apply",
    ),
    "value_range": _Flag(
        "--value-range",
        "images",
        "The values of images deeper than 8 bits that become 0 and 255.",
        {"metavar": "LOW,HIGH"},
        _numbers,
    ),
    "background": _Flag(
        "--background",
        "images",
        "The colour under transparent pixels, or one grey level.",
        {"metavar": "R,G,B"},
        _numbers,
    ),
    "draft": _Flag(
        "--draft",
        "images",
        "Decode a JPEG at 1/2, 1/4 or 1/8 where a resize shrinks it at least that much.",
        {"is_flag": True},
    ),
    "max_pixels": _Flag(
        "--max-pixels",
        "images",
        "Refuse an image that has more pixels than this. [default: 178956970]",
        {"type": click.IntRange(1), "metavar": "N"},
    ),
    "storage_options": _Flag(
        "--storage-option",
        "URLs",
        "An option for the store behind a URL, such as anon=true or cache_mb=1000. A value that "
        "is JSON is read as JSON. May be repeated.",
        {"multiple": True, "metavar": "NAME=VALUE"},
        _storage_options,
    ),
}
_NAMES = {name: flag.name for name, flag in FLAGS.items()} | {
    "on_error": "--on-error",
    "overwrite": "--overwrite",
    "force": "--force",
}
# How the flags spell True and False.
_WORDS = {
    "exif": {"True": "apply", "False": "ignore"},
    "scale_boxes": {"True": "yes", "False": "no"},
    "target": {"False": "none"},
    "index": {"False": "none"},
}
_VALUE = r"'(?P<text>[^']*)'|\((?P<several>[\w., -]+)\)|(?P<plain>True|False|\.\.\.|\d+)"
_MENTION = re.compile(
    rf"(?<![^\s(])(?:`classes`|`?(?P<name>{'|'.join(_NAMES)})=(?:{_VALUE})?`?)"
    r"(?=[\s,;:)]|\.?$|\.\s)"
)
_QUOTED = re.compile(r"""(?<![^\s(\[])(?:'[^']*'|"[^"]*")""")
# The rest of a path: a slash or a file's suffix comes before the clause ends.
_REST_OF_PATH = re.compile(r"(?:(?![,;:.] ).)*?(?:[/\\]|\S\.[A-Za-z])")


def in_flags(message: str, path: str | None = None) -> str:
    """Rewrite the Python options that `message` names as flags: `exif=True` as `--exif apply`.

    The user's text stays as it is: `path`, any other path, the arguments, and what is in quotes.
    """
    if not _MENTION.search(message):
        return message
    context = click.get_current_context(silent=True)
    given = [path, *(context.params.values() if context else ())]
    texts = [text for item in given for text in (item if isinstance(item, tuple) else [item])]
    kept = [found.span() for found in _QUOTED.finditer(message)]
    for text in (printable(text) for text in texts if isinstance(text, str)):
        if _MENTION.search(text) and text in message:
            kept += [found.span() for found in re.finditer(re.escape(text), message)]

    def respelt(mention: re.Match[str]) -> str:
        is_kept = any(start <= mention.start() and mention.end() <= end for start, end in kept)
        is_path = _REST_OF_PATH.match(message, mention.end())
        return mention[0] if is_kept or is_path else _as_flag(mention)

    return _MENTION.sub(respelt, message)


def _as_flag(mention: re.Match[str]) -> str:
    name, value = mention["name"] or "classes", mention["plain"]
    flag = _NAMES[name]
    if mention["text"] is not None:
        value = terminal.shell_word(mention["text"])
    elif mention["several"]:
        value = mention["several"].replace(" ", "")
    elif name in _WORDS:
        value = _WORDS[name].get(value, value)
    elif value in ("True", "False"):
        return flag if (value == "True") != (name == "normalized") else f"no {flag}"
    return flag if value in (None, "...") else f"{flag} {value}"
