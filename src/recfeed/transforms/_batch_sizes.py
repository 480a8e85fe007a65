"""Steps that resize to a size which is chosen once for each batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed.transforms import _arguments
from recfeed.transforms._geometry import Resize
from recfeed.transforms._step import Step


@dataclass(frozen=True)
class BatchResize(Step):
    """Resize every image of a batch to one of `sizes`, which is drawn once for the batch.

    All ranks draw the same size in a step, so none waits for another that has larger images. Each
    view of a `Views` draws its own size.

    Args:
        sizes: Each is a (height, width), or one number for the shorter side, as `Resize` takes it.
            List a size twice to have it drawn twice as often.
        interpolation: The filter, as for `Resize`.

    Example:
        >>> steps = [T.BatchResize([(side, side) for side in range(480, 801, 32)])]
    """

    _takes_stored_values = True

    sizes: Any
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        validate.require_ordered("sizes", self.sizes)
        sizes = _arguments.several("sizes", self.sizes, _arguments.MAX_SIZES)
        for size in sizes:
            _arguments.size(size, "sizes")  # so that an error names this argument
        choices = [Resize(size, self.interpolation) for size in sizes]
        self._keep(
            sizes=tuple(choice.size for choice in choices), interpolation=choices[0].interpolation
        )
        self._set_spec("batch_choice", members=choices)


@dataclass(frozen=True)
class ResizeToBucket(Step):
    """Resize to cover the batch's bucket, keeping the aspect ratio, and crop to the bucket.

    The loader's sampler, an `rf.samplers.AspectBuckets`, chooses the bucket. The field
    "crop_top_left" says where the crop lies in the resized image.

    Args:
        interpolation: The filter, as for `Resize`.
        crop: "center" or "random".

    Example:
        >>> steps = [T.ResizeToBucket(crop="random"), T.Normalize(0.5, 0.5)]
    """

    _takes_stored_values = True

    interpolation: Any = "lanczos"
    crop: str = "center"

    def __post_init__(self) -> None:
        self._keep(interpolation=_arguments.interpolation(self.interpolation))
        is_random = validate.choice("crop", self.crop, ("center", "random")) == "random"
        self._set_spec("resize_to_bucket", self.interpolation, is_random)
