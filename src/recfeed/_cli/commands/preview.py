"""`recfeed preview`."""

from __future__ import annotations

import ast
import io
import re
from collections.abc import Sequence
from typing import Any

import click
from PIL.PngImagePlugin import PngInfo

from recfeed import transforms
from recfeed._cli import outputs, terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import DataCommand, data_arguments, open_data
from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._sources import splits
from recfeed._tools.preview.preview import MAX_SAMPLES, SIZES, choose_indices, draw

_MARK = "recfeed preview"
_FOR_CLASSES = "RandomResizedCrop(224), RandomHorizontalFlip()"
_FOR_BOXES = (
    "RandomPhotometricDistort(), RandomZoomOut(side_range=(1, 2)), RandomIoUCrop(), "
    "RandomHorizontalFlip(), Resize((300, 300))"
)

_EXAMPLE = "'RandomResizedCrop(224), RandomHorizontalFlip(p=0.5)'"
_OTHERWISE = " Leave it out, or call rf.preview in Python, which takes any transform."
_MAX_CHARACTERS = 10_000


@click.command(cls=DataCommand, short_help="Draw samples before and after their steps, as a PNG.")
@data_arguments
@click.option(
    "--out", default="preview.png", show_default=True, metavar="FILE", help="The PNG file to write."
)
@click.option(
    "--steps",
    metavar="STEPS",
    help="The steps to apply, written as in Python, or `none`. [default: a random crop "
    "and a flip, or SSD's steps if the data has boxes]",
)
@click.option(
    "--count",
    type=click.IntRange(1, MAX_SAMPLES),
    metavar="N",
    help="How many samples to pick at random.  [default: 8]",
)
@click.option(
    "--samples",
    metavar="I,J,...",
    help="The positions of the samples to show instead. A repeated one gets new random draws.",
)
@click.option(
    "--seed",
    default=0,
    metavar="N",
    help="The random seed for picking the samples and for the steps. [default: 0]",
)
@click.option(
    "--size",
    type=click.IntRange(*SIZES),
    default=320,
    show_default=True,
    metavar="PIXELS",
    help="The longer side of each picture.",
)
@command_body
def preview(
    warning_log: WarningLog,
    paths: Sequence[str],
    options: dict[str, Any],
    out: str,
    steps: str | None,
    count: int | None,
    samples: str | None,
    seed: int,
    size: int,
) -> CommandResult:
    """Draw some samples of PATH before and after their steps, with boxes, masks and class names.

    --steps is parsed and never run as code, so it takes only recfeed's own steps and plain values.
    For other transforms, call rf.preview in Python.

    An earlier preview of the same name is replaced, but no other file is. A bad sample is drawn as
    its error, and the exit status is then 1. All splits are taken unless --split names one.

    \b
    Examples:
      recfeed preview recfeed-demo/photos
      recfeed preview recfeed-demo/voc --steps none --count 16 --out boxes.png
      recfeed preview train --samples 7,7,7,7 --steps 'RandomResizedCrop(224), RandAugment()'
    """
    if not out.lower().endswith(".png"):
        raise ConfigError(f"--out is {out}, but the sheet is a PNG. End the name in .png.")
    out = outputs.writable("--out", out, _MARK.encode())
    wanted = _positions(samples, count)
    with splits.all_by_default():
        source = open_data(paths, options)
    if steps is None:
        kind = getattr(getattr(source._apart()[0], "_labels", None), "kind", None)
        steps = _FOR_BOXES if kind == "boxes" else _FOR_CLASSES
    parsed = [] if steps.strip().lower() in ("none", "") else parse_steps(steps)
    try:
        indices = choose_indices(source, count, wanted, seed)
    except ConfigError as error:
        raise ConfigError(re.sub("^indices", "--samples", str(error))) from None
    sheet, errors = draw(source, parsed, indices, seed, None, size, None)

    encoded, info = io.BytesIO(), PngInfo()
    info.add_text("Software", _MARK)
    sheet.save(encoded, "PNG", pnginfo=info, compress_level=3)
    outputs.save(out, encoded.getvalue())
    rows = [
        ("wrote", f"{out}, {sheet.width} pixels wide and {sheet.height} high"),
        ("samples", ", ".join(map(str, indices))),
        ("steps", steps if parsed else "none"),
    ]
    facts = {"picture": out, "indices": indices, "steps": steps if parsed else None}
    return CommandResult(facts, [terminal.fields(rows)], errors)


def _positions(samples: str | None, count: int | None) -> list[int] | None:
    if samples is None:
        return None
    if count is not None:
        raise ConfigError(
            "--count conflicts with --samples, which sets the count. Give one of them."
        )
    try:
        return [int(part) for part in samples.split(",")]
    except ValueError:
        raise ConfigError(f"--samples is {samples!r}, and not positions such as 0,5,12.") from None


def parse_steps(text: str) -> list[Any]:
    """Read steps that are written as in Python. The text is parsed, and never run as code."""
    try:
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it has more than {_MAX_CHARACTERS:,} characters")
        steps = _value(ast.parse(text.strip(), mode="eval").body)
    except ConfigError:
        raise
    except (
        SyntaxError,
        ValueError,
        TypeError,
        ArithmeticError,
        RecursionError,
        MemoryError,
    ) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ConfigError(f"--steps cannot be read: {reason}. Write it as {_EXAMPLE}.") from None
    steps = list(steps) if isinstance(steps, (list, tuple)) else [steps]
    if bare := [step.__name__ for step in steps if isinstance(step, type)]:
        raise ConfigError(f"--steps names {bare[0]} without its brackets. Write it as {_EXAMPLE}.")
    return steps


def _value(node: ast.expr) -> Any:
    if isinstance(node, (ast.List, ast.Tuple)):
        return (list if isinstance(node, ast.List) else tuple)(map(_value, node.elts))
    if isinstance(node, ast.Call):
        options = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
        return _value(node.func)(*map(_value, node.args), **options)
    if isinstance(node, (ast.Name, ast.Attribute)):
        name = ast.unparse(node).removeprefix("T.")
        if name not in transforms.__all__:
            hint = validate._hint(name.rpartition(".")[2], transforms.__all__)
            raise ConfigError(
                f"--steps names {name!r}, which is not in recfeed.transforms.{hint or _OTHERWISE}"
            )
        return getattr(transforms, name)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):  # as in ratio=(3/4, 4/3)
        return _value(node.left) / _value(node.right)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is neither a step nor a plain value") from None
