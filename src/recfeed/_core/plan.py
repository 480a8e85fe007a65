"""What is to be done to one image. Steps write a plan, and the core carries it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.arrays import as_pixels, described
from recfeed._core.errors import SampleFault
from recfeed._core.plain_arrays import PlainArray
from recfeed._core.status import fault_of, require_ok
from recfeed._core.targets import Mask, SpatialTargets
from recfeed._core.user_code import UsageFault

FILTERS: dict[str, int] = {item.name: item.value for item in _native.Filter}
PADDINGS: dict[str, int] = {item.name: item.value for item in _native.Padding}


class Layout(NamedTuple):
    """How an image lies in memory. `storage` is NumPy's type for the values of `dtype`."""

    storage: np.dtype[Any]
    dtype: _native.Dtype
    interleaved: bool


class Plan(_native.Plan):
    """The core's plan, and the target that follows its geometry.

    Attributes:
        obstacle: why the target cannot follow a step that moves pixels, if it cannot.
        matters: whether it is a fault to leave a plain array behind. By default it always is.
        is_paired: whether the target is a partner: a second image, at its own scale.
    """

    obstacle: SampleFault | None = None
    matters: Callable[[PlainArray], bool] | None = None
    is_paired = False
    _target: Any = None
    _spatial: SpatialTargets | None = None
    _carried_from = (0, 0)

    def carry(self, target: Any, follows: bool = True) -> None:
        """Take the target of the image as it is now through the coming steps, if it `follows`."""
        self._target, self._spatial, self.obstacle = target, None, None
        if self.is_paired:
            self._carry_partner(target, follows)
            return
        if follows and target is not None and not is_numeric(target):
            self._spatial = SpatialTargets(target).with_object_fills()
            self.obstacle = self._spatial.obstacle(self.height, self.width, self.matters)
        self._carried_from = self.height, self.width
        self.track(self._spatial.xyxy() if self._spatial and self._spatial.boxes else None)

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now. It may share memory with the source's."""
        spatial = self._spatial
        if self.obstacle and self.has_moved:
            raise self.obstacle
        if self.is_paired:
            return self.drawn_partner()
        if not spatial or not (spatial.boxes or self.has_moved):
            return self._target
        masks = list(map(self._moved, spatial.masks)) if self.has_moved else spatial.masks
        if not spatial.boxes:
            return spatial.replaced((), masks)
        return spatial.moved(*self.boxes(), masks, self._moved_points if self.has_moved else None)

    @property
    def masks(self) -> list[Mask]:
        """Those of the target, as they lay when it was taken on."""
        return self._spatial.masks if self._spatial else []

    def drawn_partner(self, layout: Layout | None = None) -> NDArray[Any]:
        """The partner after the steps so far, as `new_image` makes it."""
        if self.obstacle and self.has_moved:
            raise self.obstacle
        plan = self.partner() or empty_plan(self._target.shape, self.is_stored)
        image, output = new_image(plan, layout)
        require_ok(draw_into(output, 0, 0, self._target, plan))
        return image

    def boxes(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The corners of the tracked boxes that are left, and the rows at which they began."""
        corners, rows = self.moved_boxes()
        return np.frombuffer(corners, np.float64).reshape(-1, 4), np.frombuffer(rows, np.int64)

    def _carry_partner(self, target: Any, follows: bool) -> None:
        if (pixels := as_pixels(target, self.is_stored)) is None:
            kind = "an array of height x width x bands" if self.is_stored else "a uint8 image"
            raise UsageFault(
                "steps",
                f"a step has made its target {described(target)}, but the target of a pair must "
                f"stay {kind}. The loader's dtype and T.Both(T.Normalize(...)) make floats",
            )
        self._target = pixels
        self.track(None)
        if not follows:
            return
        if reason := scale_mismatch(pixels.shape[:2], (self.height, self.width)):
            self.obstacle = SampleFault("label", f"its target cannot follow: {reason}")
        else:
            self.pair_with(
                empty_plan(self._target.shape, self.is_stored), len(pixels) // self.height
            )

    def _moved(self, mask: Mask) -> Mask:
        values, fill = mask._as_bytes()
        moved = np.empty((self.height, self.width, len(fill)), np.uint8)
        if fill:  # a mask for each of no objects has no bytes
            require_ok(self.move_mask(values, fill, moved))
        return mask._with_bytes(moved, self.height, self.width)

    def _moved_points(self, points: NDArray[Any]) -> NDArray[np.float32]:
        """Keypoints as (objects, points, 2 or 3). As in COCO, an invisible one is all zeros."""
        matrix = np.reshape(self.matrix(), (3, 3))
        if np.linalg.det(matrix) < 0 and len(points) and points.shape[1] > 1:
            raise UsageFault(
                "steps",
                "a step mirrors its keypoints, and nothing says which of them then change places, "
                "as the left and the right eye do. Flip the image and the target in a T.Map",
            )
        projected = points[..., :2] @ matrix[:, :2].T + matrix[:, 2]
        moved = points.astype(np.float32)
        moved[..., :2] = projected[..., :2] / projected[..., 2:]
        if points.shape[2] == 3:
            # A point that was cropped away can lie in the padding that a later step adds.
            seen = self._moved(Mask._of(np.ones(self._carried_from, bool), 0)).array
            xy, sides = np.nan_to_num(moved[..., :2], nan=-1), np.array([self.width, self.height])
            is_seen = np.zeros(points.shape[:2], bool)
            for nudge in (-0.5, 0.5):  # one on the edge of the photo is still in it
                x, y = np.moveaxis(np.clip(xy + nudge, 0, sides - 1).astype(np.intp), 2, 0)
                is_seen |= seen[y, x]
            is_inside = ((xy >= 0) & (xy <= sides)).all(axis=2)
            moved[~(is_inside & is_seen) | (points[..., 2] == 0)] = 0
        return moved


def empty_plan(shape: Sequence[int], is_stored: bool) -> Plan:
    """For an image of that height, width and channels, of levels or of stored values."""
    plan = Plan(*shape)
    if is_stored:
        plan.keep_stored()
    return plan


def scale_mismatch(partner: Sequence[int], image: Sequence[int]) -> str | None:
    """Why a partner of one height and width cannot lie on an image of the other, if it cannot."""
    scale = partner[0] // image[0]
    if tuple(partner) == (image[0] * scale, image[1] * scale):
        return None
    return (
        f"it is {partner[1]} wide by {partner[0]} high, which is no whole multiple of the image's "
        f"{image[1]} by {image[0]}"
    )


def is_numeric(target: Any) -> bool:
    """Whether it is a number or a vector, which no step changes."""
    return type(target) in (int, float) or (type(target) is np.ndarray and target.ndim < 2)


def draw(
    pixels: NDArray[np.uint8], plan: _native.Plan, images: NDArray[Any], row: int, interleaved: bool
) -> None:
    """Carry out a plan on decoded pixels, into one row of `images`. Raises `SampleFault`."""
    require_ok(_native.render_pixels(pixels, plan.numbers, images, row, interleaved))


def draw_into(
    output: _native.Output, view: int, row: int, pixels: NDArray[Any], plan: _native.Plan
) -> _native.Status:
    """Carry out a plan on decoded levels or, if it keeps them, on stored values."""
    if plan.is_stored:
        return output.draw_values(view, row, pixels, plan, pixels.shape[:2], (0, 0))
    return output.draw_pixels(view, row, pixels, plan)


def new_image(
    plan: _native.Plan, layout: Layout | None = None
) -> tuple[NDArray[Any], _native.Output]:
    """An array for a plan's result, and the output that fills it.

    By default it is height x width x channels, of levels or, for stored values, of float32.
    """
    name = "float32" if plan.is_stored else "uint8"
    storage, dtype, interleaved = layout or Layout(np.dtype(name), _native.Dtype[name], True)
    size = plan.height, plan.width
    try:
        image = np.empty((*size, plan.channels) if interleaved else (plan.channels, *size), storage)
    except MemoryError:
        raise fault_of(_native.Status.out_of_memory) from None
    return image, _native.image_output(image.view(np.uint8), dtype, interleaved)
