"""Gluon's transforms. Images are height x width x channels, and sizes are (width, height).

Each can be called on an array. In a `DataLoader`, a chain of them becomes one native plan.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.arrays import described
from recfeed._core.errors import ConfigError, RecfeedError, SampleFault
from recfeed._core.plan import Plan, draw
from recfeed._core.randomness import Rng
from recfeed.compat import _absent
from recfeed.compat.mxnet import _chance, _drawing, _ops
from recfeed.compat.mxnet._array import wrap

__all__ = [
    "Cast",
    "CenterCrop",
    "Compose",
    "CropResize",
    "Normalize",
    "RandomApply",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomHue",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSaturation",
    "Resize",
    "Rotate",
    "ToTensor",
]
__getattr__ = _absent.attributes(__name__)


class _Transform(validate.Checked):
    def __call__(self, x: Any) -> Any:
        return self.forward(x)

    def forward(self, x: Any) -> Any:
        with _drawing.faults_of(type(self).__name__):
            return wrap(self._apply(np.asarray(x), _chance.generator()))

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        """There is no graph to compile: the work is native already."""

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        raise NotImplementedError

    def _is_planned(self) -> bool:
        """Whether `_describe` can add it to the plan of an 8-bit image."""
        return False

    def _members(self) -> list[Any]:
        return []

    def _flattened(self) -> list[Any]:
        return [self]


def _is_known(transform: Any) -> bool:
    """A subclass may do anything, so it counts as the user's code."""
    return type(transform).__module__ == __name__ and all(map(_is_known, transform._members()))


def _checked_callable(owner: str, transform: Any) -> Any:
    if not callable(transform) or isinstance(transform, type):
        raise ConfigError(
            f"{owner} needs a transform, such as ToTensor(), or a function, not {transform!r}. "
            "Wrap a list in Compose."
        )
    return transform


class Compose(_Transform):
    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self._transforms: list[Any] = []
        self.add(*(transform for transform in transforms if transform is not None))

    def add(self, *blocks: Callable[[Any], Any]) -> None:
        self._transforms += [_checked_callable("Compose", block) for block in blocks]

    def forward(self, x: Any) -> Any:
        for transform in self._transforms:
            x = transform(x)
        return x

    def __len__(self) -> int:
        return len(self._transforms)

    def __getitem__(self, key: Any) -> Any:
        return Compose(self._transforms[key]) if isinstance(key, slice) else self._transforms[key]

    def _members(self) -> list[Any]:
        return self._transforms

    def _flattened(self) -> list[Any]:
        return [inner for transform in self._transforms for inner in transform._flattened()]


class RandomApply(_Transform):
    """Call `transforms`, one callable, with probability `p`."""

    def __init__(self, transforms: Callable[[Any], Any], p: float = 0.5) -> None:
        self.transforms = _checked_callable("RandomApply", transforms)
        self.p = validate.real("p", p, 0, 1)

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if _chance.generator().random() < self.p else x

    def _drawn(self, rng: Rng) -> list[Any]:
        return list(self.transforms._flattened()) if rng.random() < self.p else []

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        for transform in self._drawn(rng):
            values = transform._apply(values, rng)
        return values

    def _describe(self, plan: Plan, rng: Rng) -> None:
        for transform in self._drawn(rng):
            transform._describe(plan, rng)

    def _is_planned(self) -> bool:
        return all(transform._is_planned() for transform in self.transforms._flattened())

    def _members(self) -> list[Any]:
        return [self.transforms]


class Cast(_Transform):
    """Change the dtype, with no scaling."""

    def __init__(self, dtype: Any = "float32") -> None:
        try:
            self._dtype = np.dtype(dtype)
        except TypeError:
            raise ConfigError(f"dtype={dtype!r} is not a NumPy dtype.") from None

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        return values.astype(self._dtype)


class ToTensor(_Transform):
    """HWC to CHW, or NHWC to NCHW, as float32. It divides by 255 whatever the dtype."""

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        if values.ndim not in (3, 4):
            raise SampleFault("steps", f"ToTensor needs HWC or NHWC, not {described(values)}")
        if values.dtype == np.uint8 and values.shape[2:] in ((1,), (3,)) and values.size:
            plan = Plan(*values.shape)
            plan.add(_ops.STANDARDIZE, _ops.GLUON_FORMULA, *(0, 1, 0) * plan.channels)
            out = np.empty((1, plan.channels, plan.height, plan.width), np.float32)
            draw(np.ascontiguousarray(values), plan, out, 0, interleaved=False)
            return np.asarray(out[0])
        planes = values.swapaxes(-1, -2).swapaxes(-2, -3).astype(np.float32, order="C")
        planes /= 255
        return planes


class Normalize(_Transform):
    """`(x - mean) / std` on CHW or NCHW floats. Each is a number, or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        self._mean, self._std = (
            np.array(
                [validate.real(name, v, -1e30, 1e30) for v in validate.items(name, given, (1, 3))],
                np.float32,
            )
            for name, given in (("mean", mean), ("std", std))
        )
        if not self._std.all():
            raise ConfigError(f"std={std!r} would divide by zero.")

    def _fits(self, channels: int) -> bool:
        return channels == 3 or (channels == 1 and len(self._mean) == len(self._std) == 1)

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        if (
            values.dtype.kind != "f"
            or values.ndim not in (3, 4)
            or not self._fits(values.shape[-3])
        ):
            raise SampleFault(
                "steps",
                f"Normalize needs floats with {'1 or 3' if self._fits(1) else 3} channels first, "
                f"not {described(values)}. Put ToTensor before it",
            )
        result = values - self._mean[:, None, None]
        result /= self._std[:, None, None]
        return np.asarray(result, values.dtype)


class _NotFloatError(RecfeedError, TypeError):
    """Also what MXNet raises."""


class _Rotation(_Transform):
    def __init__(self, zoom_in: bool, zoom_out: bool) -> None:
        self._zoom_in, self._zoom_out = (
            validate.flag("zoom_in", zoom_in),
            validate.flag("zoom_out", zoom_out),
        )
        if zoom_in and zoom_out:
            raise ConfigError("zoom_in=True conflicts with zoom_out=True. Remove one.")

    def _degrees(self, count: int, rng: Rng) -> list[float]:
        raise NotImplementedError

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        if values.dtype != np.float32 or values.ndim not in (3, 4) or not values.size:
            raise _NotFloatError(
                f"{type(self).__name__} needs float32 with channels first, not "
                f"{described(values)}. Put ToTensor before it."
            )
        images = _drawing.floats(values).reshape(-1, *values.shape[-3:])
        out, (height, width) = np.empty_like(images), values.shape[-2:]
        for image, result, degrees in zip(
            images, out, self._degrees(len(images), rng), strict=True
        ):
            cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            reach = abs(cosine) + abs(sine) * max(height / width, width / height)
            zoom = reach if self._zoom_out else 1 / reach if self._zoom_in else 1
            _native.rotate_floats(image, result, zoom * cosine, zoom * sine)
        return out.reshape(values.shape)


class Rotate(_Rotation):
    """Turn float32 CHW or NCHW anticlockwise, by one angle or by one for each image."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__(zoom_in, zoom_out)
        self._angles = [
            validate.real("rotation_degrees", a) for a in np.ravel(rotation_degrees).tolist()
        ]

    def _degrees(self, count: int, rng: Rng) -> list[float]:
        if len(self._angles) not in (1, count):
            raise SampleFault("steps", f"there are {len(self._angles)} angles for {count} images")
        return self._angles * (count // len(self._angles))


class RandomRotation(_Rotation):
    def __init__(
        self,
        angle_limits: Any,
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__(zoom_in, zoom_out)
        self._limits = validate.interval("angle_limits", angle_limits)
        self._p = validate.real("rotate_with_proba", rotate_with_proba, 0, 1)
        if self._limits[0] == self._limits[1]:
            raise ConfigError(
                f"angle_limits={angle_limits!r} must differ. For one angle use Rotate."
            )

    def _degrees(self, count: int, rng: Rng) -> list[float]:
        return [rng.uniform(*self._limits) for _ in range(count)]

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        return super()._apply(values, rng) if rng.random() < self._p else values


class _Planned(_Transform):
    """It touches no pixels: it adds to a plan."""

    _takes_batches: ClassVar[bool] = False

    def _describe(self, plan: Plan, rng: Rng) -> None:
        raise NotImplementedError

    def _is_planned(self) -> bool:
        return True

    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        if self._takes_batches and values.ndim == 4 and len(values):
            return np.stack([self._apply(image, rng) for image in values])
        plan = _drawing.plan_for(values)
        self._describe(plan, rng)
        return _drawing.drawn(values, plan)


class Resize(_Planned):
    """To `size`. With `keep_ratio`, one number is the shorter side."""

    _takes_batches = True

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        self._size = _ops.checked_size("size", size)
        self._keeps_ratio = validate.flag("keep_ratio", keep_ratio) and np.size(size) == 1
        self._method = _ops.checked_method("interpolation", interpolation)

    def _describe(self, plan: Plan, rng: Rng) -> None:
        if self._keeps_ratio:
            _ops.resize_short(plan, self._size[0], self._method, rng)
        else:
            _ops.resize(plan, *self._size, self._method, rng)


class CenterCrop(_Planned):
    """If the image is too small, the window shrinks in proportion and is then enlarged."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        self._size = _ops.checked_size("size", size)
        self._method = _ops.checked_method("interpolation", interpolation)

    def _describe(self, plan: Plan, rng: Rng) -> None:
        plan.crop(*_ops.centred(plan, *_ops.fitted(plan, *self._size)))
        _ops.resize(plan, *self._size, self._method, rng)


class CropResize(_Planned):
    """A fixed window, resized if `size` is given: by default bilinearly."""

    _takes_batches = True

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Any = None,
        interpolation: int | None = None,
    ) -> None:
        top, left = validate.integer("y", y, 0), validate.integer("x", x, 0)
        sides = (
            validate.integer("height", height, 1, MAX_SIDE),
            validate.integer("width", width, 1, MAX_SIDE),
        )
        self._window = (top, left, *sides)
        self._size = sides if size is None else _ops.checked_size("size", size)
        self._method = _ops.checked_method(
            "interpolation", 1 if interpolation is None else interpolation
        )

    def _describe(self, plan: Plan, rng: Rng) -> None:
        _ops.require_inside(plan, self._window)
        plan.crop(*self._window)
        _ops.resize(plan, *self._size, self._method, rng)


class RandomResizedCrop(_Planned):
    """`scale` bounds the window's share of the area, and `ratio` its width over its height."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Any = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        self._size = _ops.checked_size("size", size)
        self._areas, self._ratios = (
            _ops.checked_areas("scale", scale),
            _ops.checked_ratios(ratio),
        )
        self._method = _ops.checked_method("interpolation", interpolation)

    def _describe(self, plan: Plan, rng: Rng) -> None:
        plan.crop(*_ops.random_window(plan, self._size, self._areas, self._ratios, rng))
        _ops.resize(plan, *self._size, self._method, rng)


class _OnPixels(_Planned):
    def _apply(self, values: NDArray[Any], rng: Rng) -> NDArray[Any]:
        if values.shape[2:] not in ((1,), (3,)):
            raise SampleFault(
                "steps",
                f"{type(self).__name__} needs one image with 1 or 3 channels last, not "
                f"{described(values)}. It must come before ToTensor",
            )
        return super()._apply(values, rng)


class RandomFlipLeftRight(_OnPixels):
    def _describe(self, plan: Plan, rng: Rng) -> None:
        if rng.below(2):
            plan.mirror_x()


class RandomFlipTopBottom(_OnPixels):
    def _describe(self, plan: Plan, rng: Rng) -> None:
        if rng.below(2):
            plan.mirror_y()


def _adjust(plan: Plan, op: int, factor: float) -> None:
    plan.add(op, *((factor % 1,) if op == _ops.HUE else (factor, _ops.TRUNCATED)))


class _Adjustment(_OnPixels):
    """By a factor from 1 - `most` (0 at the least) to 1 + `most`. Floats are not clamped."""

    def __init__(self, op: int, name: str, most: float) -> None:
        most = validate.real(name, most, 0, _ops.MAX_JITTER)
        self._verb, self._factors = op, (max(1 - most, 0), 1 + most)

    def _describe(self, plan: Plan, rng: Rng) -> None:
        _adjust(plan, self._verb, rng.uniform(*self._factors))


class RandomBrightness(_Adjustment):
    def __init__(self, brightness: float) -> None:
        super().__init__(_ops.BRIGHTNESS, "brightness", brightness)


class RandomContrast(_Adjustment):
    def __init__(self, contrast: float) -> None:
        super().__init__(_ops.CONTRAST, "contrast", contrast)


class RandomSaturation(_Adjustment):
    def __init__(self, saturation: float) -> None:
        super().__init__(_ops.SATURATION, "saturation", saturation)


class RandomHue(_Adjustment):
    """By up to `hue` of a whole turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(_ops.HUE, "hue", hue)


class RandomColorJitter(_OnPixels):
    """Those of the four that are not 0, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        given = {
            _ops.BRIGHTNESS: ("brightness", brightness),
            _ops.CONTRAST: ("contrast", contrast),
            _ops.SATURATION: ("saturation", saturation),
            _ops.HUE: ("hue", hue),
        }
        kinds = [(op, validate.real(*named, 0, _ops.MAX_JITTER)) for op, named in given.items()]
        self._kinds = [(op, most) for op, most in kinds if most]

    def _describe(self, plan: Plan, rng: Rng) -> None:
        for op, most in _chance.shuffled(self._kinds, rng):
            _adjust(plan, op, 1 + rng.uniform(-most, most))


class RandomLighting(_OnPixels):
    """Add ImageNet's principal colours, by normal amounts of deviation `alpha`, in levels."""

    def __init__(self, alpha: float) -> None:
        self._alpha = validate.real("alpha", alpha, 0, _ops.MAX_JITTER)

    def _describe(self, plan: Plan, rng: Rng) -> None:
        _ops.light(plan, *(self._alpha * rng.normal() for _ in range(3)))
