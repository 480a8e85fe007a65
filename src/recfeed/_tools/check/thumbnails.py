"""Small pictures of the samples that have problems, as much of them as can be decoded."""

from __future__ import annotations

import contextlib
import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._core.targets import Parts
from recfeed._io.byte_range import in_memory
from recfeed._loader.eager_plan import as_image
from recfeed._sources.base import Source
from recfeed._sources.chunk import Chunk
from recfeed._tools.check.images import END_MARKER

SIDE = 280  # twice what the page shows, for sharp screens


class Thumbnail(NamedTuple):
    jpeg: bytes
    height: int  # of the whole image
    width: int
    boxes: list[list[float]]


def thumbnail(source: Source, index: int) -> Thumbnail | None:
    if source._decodes_itself():
        with contextlib.suppress(Exception):  # the report already says what the user's code raises
            item = source[index]
            if (
                pixels := as_image(item[0] if isinstance(item, (tuple, list)) else item)
            ) is not None:
                return Thumbnail(_encoded(pixels), pixels.shape[0], pixels.shape[1], [])
        return None
    with contextlib.suppress(SampleFault, RecfeedError):
        chunk, (target,) = source._fetch([index])
        parts = Parts(None if chunk.faults else target)
        boxes = parts.xyxy().tolist() if parts.boxes else []
        with contextlib.suppress(SampleFault):
            return _of(chunk, boxes)
        # Given its end marker, a cut JPEG decodes as far as it goes.
        return _of(Chunk([in_memory(chunk.encoded(0) + END_MARKER)], source._decoding), boxes)
    return None


def _of(chunk: Chunk, boxes: list[list[float]]) -> Thumbnail:
    chunk.faults.clear()  # the fault may be the label's
    plan = chunk.plan(0)
    height, width = plan.height, plan.width
    scale = min(SIDE / max(height, width), 1)
    plan.resize(max(round(height * scale), 1), max(round(width * scale), 1), "bilinear")
    return Thumbnail(_encoded(chunk.pixels(0, plan)), height, width, boxes)


def _encoded(pixels: NDArray[np.uint8]) -> bytes:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3])
    image.thumbnail((SIDE, SIDE))
    image.save(out := io.BytesIO(), "JPEG", quality=80)
    return out.getvalue()
