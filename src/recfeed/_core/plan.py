"""What is to be done to one image. Steps write a plan, and the core carries it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, instances, tv_tensors
from recfeed._core.arrays import as_pixels, described, pixels_wanted
from recfeed._core.errors import SampleFault
from recfeed._core.instances import PLAIN, InstanceLayout, UndrawnObjects
from recfeed._core.object_rows import ObjectSchema, groups_of
from recfeed._core.plain_arrays import PlainArray
from recfeed._core.spatial import SpatialTargets
from recfeed._core.status import fault_of, require_ok
from recfeed._core.targets import Boxes, Mask, joined_boxes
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
        object_schema: tells which of the target's other values have a row for each object.
    """

    obstacle: SampleFault | None = None
    matters: Callable[[PlainArray], bool] | None = None
    is_paired = False
    object_schema = ObjectSchema()
    _target: Any = None
    _spatial: SpatialTargets | None = None
    _layouts: Sequence[InstanceLayout] = ()  # of each `Boxes`, if any has more than boxes
    _has_tv_tensors = False

    def carry(self, target: Any, follows: bool = True) -> None:
        """Take the target of the image as it is now through the coming steps, if it `follows`."""
        self._target, self._spatial, self.obstacle, self._layouts = target, None, None, ()
        self._has_tv_tensors = False
        if self.is_paired:
            self._carry_partner(target, follows)
        elif type(target) is UndrawnObjects:
            self._spatial, self._layouts = SpatialTargets(target.columns), [target.layout]
            self.track(None)
            _native.track_objects(self, target.tracked)
        elif follows and target is not None and not is_numeric(target):
            self._carry_spatial(target)
        else:
            self.track(None)

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now. It may share memory with the source's."""
        spatial = self._spatial
        if self.obstacle and (self.has_moved or self._has_wrong_masks):
            raise self.obstacle
        if self.is_paired:
            return self.drawn_partner()
        if not spatial or not (spatial.boxes or self.has_moved):
            return self._target
        if not self._has_tv_tensors:
            return self._moved_target(spatial)
        if not self.has_moved and len(self.boxes()[1]) == sum(map(len, spatial.boxes)):
            return self._target
        size = self.height, self.width
        return tv_tensors.restored(self._target, self._moved_target(spatial), size)

    def require_only_boxes(self, step: str) -> None:
        """Raise unless the objects of other samples can be joined to the target's."""
        spatial = self._spatial
        if not spatial or len(spatial.boxes) != 1 or spatial.masks or self._has_tv_tensors:
            reason = "needs each target to have one rf.Boxes, and no rf.Mask or tv_tensors"
        elif keys := [
            each.path[-1]
            for group in groups_of(spatial.target)
            for each in group.beside
            if each.is_known and each.path[-1] in instances.MOVED_COLUMNS
        ]:
            reason = f"cannot join the target's {keys[0]!r}. Make it a field of its rf.Boxes"
        elif self.obstacle:
            raise self.obstacle
        else:
            return
        raise UsageFault("steps", f"{step} {reason}")

    def join_objects(self, others: Sequence[Plan]) -> None:
        """Take over the other columns of those plans' objects, once the core has their boxes."""
        spatials = [plan._spatial for plan in (self, *others) if plan._spatial]
        samples = [spatial.boxes[0] for spatial in spatials]
        layouts = [(plan._layouts or [PLAIN])[0] for plan in (self, *others)]
        used = {layout for layout, boxes in zip(layouts, samples, strict=True) if len(boxes)}
        try:
            if len(used) > 1:
                raise ValueError("their masks, keypoints or corners are not alike")
            joined = joined_boxes(samples)
            target = self.object_schema.joined([spatial.target for spatial in spatials])
        except ValueError as error:
            raise UsageFault("steps", f"a step joins several samples, but {error}") from None
        self._spatial = SpatialTargets(SpatialTargets(target).replaced([joined], ()))
        self._layouts = [layout for layout in used or layouts[:1] if layout.names]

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

    def _carry_spatial(self, target: Any) -> None:
        self._has_tv_tensors = tv_tensors.holds_tv_tensors(target)
        spatial = SpatialTargets(tv_tensors.as_spatial(target) if self._has_tv_tensors else target)
        spatial = self._spatial = spatial.with_object_fills()
        self.obstacle = spatial.obstacle(self.height, self.width, self.matters)
        self.track(spatial.xyxy() if spatial.boxes else None)
        layouts = list(map(InstanceLayout.of, spatial.boxes))
        if not any(layout.names for layout in layouts):
            return
        self._layouts, first = layouts, 0
        for boxes, layout in zip(spatial.boxes, layouts, strict=True):
            encoded = instances.instances_of(boxes, layout)
            bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int64) // 4
            _native.attach_instances(
                self, first, np.frombuffer(b"".join(encoded), np.uint32), bounds
            )
            first += len(boxes)
        bare = map(instances.without_moved_columns, spatial.boxes)
        self._spatial = SpatialTargets(spatial.replaced(bare, spatial.masks))

    @property
    def _has_wrong_masks(self) -> bool:
        """Objects' masks are drawn at the image's size, even if no step moves them."""
        return bool(self._layouts and self.obstacle and self.obstacle.stage == "label")

    def _moved_target(self, spatial: SpatialTargets) -> Any:
        masks = list(map(self._moved, spatial.masks)) if self.has_moved else spatial.masks
        if not spatial.boxes:
            return spatial.replaced((), masks)
        move_points = self._moved_points if self.has_moved else None
        if not self._layouts:
            return spatial.moved(
                *self.boxes(), masks, move_points, object_schema=self.object_schema
            )
        moved: list[Boxes] = []
        rows, end = [], 0
        for boxes, layout in zip(spatial.boxes, self._layouts, strict=True):
            values = _native.moved_objects(self, end, end := end + len(boxes), layout.native())
            moved += instances.split_objects(values, layout)
            rows.append(instances.first_rows(values, layout))
        names = (*instances.MOVED_COLUMNS, "flip_index")
        columns = [{n: own for n, own in vars(each).items() if n in names} for each in moved]
        xyxy = np.concatenate([each.xyxy for each in moved])
        return spatial.moved(
            xyxy, np.concatenate(rows), masks, move_points, columns, self.object_schema
        )

    def _carry_partner(self, target: Any, follows: bool) -> None:
        if (pixels := as_pixels(target, self.is_stored)) is None:
            raise UsageFault(
                "steps",
                f"a step has made its target {described(target)}, but the target of a pair must "
                f"stay {pixels_wanted(self.is_stored)}. The loader's dtype and "
                "T.Both(T.Normalize(...)) make floats",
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
        if np.linalg.det(np.reshape(self.matrix(), (3, 3))) < 0 and points[:, 1:].size:
            raise UsageFault(
                "steps",
                "a step mirrors its keypoints, and nothing says which of them then change places, "
                "as the left and the right eye do. Give them to rf.Boxes, with a flip_index",
            )
        placed = self.moved_points(points[..., :2].reshape(-1, 2).astype(np.float64))
        found = np.frombuffer(placed).reshape(*points.shape[:2], 3)
        moved = points.astype(np.float32)
        moved[..., :2] = found[..., :2]
        if points.shape[2] == 3:
            moved[(found[..., 2] == 0) | (points[..., 2] == 0)] = 0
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
