"""The file of a mask or of a second image, as `pack` and `unpack` store it."""

from __future__ import annotations

import dataclasses

import numpy as np

from recfeed._core.errors import SampleFault
from recfeed._core.targets import Mask
from recfeed._sources.chunk import Decoding
from recfeed._sources.recordio.meta import PackedFields
from recfeed._tools.pack import codec
from recfeed._tools.pack.recoder import Recoder
from recfeed._tools.pack.samples import Sample


def with_target_file(
    sample: Sample, packed: PackedFields | None, recoder: Recoder, decoding: Decoding
) -> Sample:
    """If the sample is a pair, its target becomes a file that needs no option, and its label -1."""
    if not packed or not packed.is_paired:
        return sample
    if isinstance(sample.target, Mask):
        file = _encoded_mask(sample.target, packed.mask_fill)
    else:
        file = recoder.apply(Sample(sample.index, sample.target_file, -1), decoding).encoded
    return dataclasses.replace(sample, target=-1, numbers=None, target_file=file)


def _encoded_mask(mask: Mask, fill: float | None) -> bytes:
    """In the narrowest format that keeps its values."""
    if fill is None or not np.array_equal(mask.fill, fill, equal_nan=True):
        raise SampleFault(
            "label", f"its mask has the fill {mask.fill}, and others {fill}. Pass one mask_fill"
        )
    values = mask.array
    dtypes = [np.float32] if values.dtype.kind == "f" else [np.uint8, np.uint16, np.int32]
    for dtype in dtypes if values.ndim == 2 else ():
        with np.errstate(over="ignore"):
            narrow = values.astype(dtype)
        if np.array_equal(narrow, values, equal_nan=True):
            return codec.plane(narrow)
    raise SampleFault(
        "label",
        f"its mask is {values.dtype} {values.shape}, but a .rec holds only height x width of "
        "values that fit 32 bits",
    )
