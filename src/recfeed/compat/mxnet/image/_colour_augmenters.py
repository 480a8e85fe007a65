"""The augmenters that change colours. An image of integers gives a new one of float32."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _chance, _drawing
from recfeed.compat.mxnet.image import _colours, _functions
from recfeed.compat.mxnet.image._augmenters import Augmenter, RandomOrderAug, amount
from recfeed.compat.mxnet.image._colours import SAME, ColourMap
from recfeed.compat.mxnet.image._fusion import Edits, Effect, Plannable
from recfeed.compat.mxnet.ndarray import _wrap, array

_TO_GREY = ColourMap(np.array([[0.21, 0.72, 0.07]] * 3))


def _factor(most: float, rng: Rng) -> float:
    return 1 + most * rng.uniform(-1, 1)


def _in_floats(src: Any) -> Any:
    return src if src.dtype.kind == "f" else array(src, dtype=np.float32)


class _Colour(Augmenter, Plannable):
    _effect = Effect.FLOATS
    _is_in_place: ClassVar[bool] = True  # as it is in MXNet

    def __call__(self, src: Any) -> Any:
        if (change := self._draw(_chance.generator())) is None:
            return src
        with _drawing.faults_of(type(self).__name__):
            if (channels := _drawing.plan_for(image := np.asarray(src)).channels) not in (1, 3):
                raise SampleFault("steps", f"it needs 1 or 3 channels last, not {channels}")
        result = _colours.applied([change], image)
        if not self._is_in_place or result.dtype != image.dtype:
            return _wrap(result)
        image[...] = result
        return src

    def _describe(self, edits: Edits, rng: Rng) -> None:
        if (change := self._draw(rng)) is not None:
            edits.colours.append(change)

    def _draw(self, rng: Rng) -> ColourMap | None:
        raise NotImplementedError


class BrightnessJitterAug(_Colour):
    """Multiplies by a factor within `brightness` of 1, in place."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=amount("brightness", brightness))

    def __call__(self, src: Any) -> Any:
        src = _in_floats(src)
        src *= _factor(self.brightness, _chance.generator())
        return src

    def _draw(self, rng: Rng) -> ColourMap:
        return ColourMap(SAME * _factor(self.brightness, rng))


class ContrastJitterAug(_Colour):
    """Scales the distance from the mean grey by a factor within `contrast` of 1, in place."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=amount("contrast", contrast))

    def _draw(self, rng: Rng) -> ColourMap:
        factor = _factor(self.contrast, rng)
        return ColourMap(SAME * factor, grey_share=1 - factor)


class SaturationJitterAug(_Colour):
    """Scales a pixel's distance from its grey by a factor within `saturation` of 1, in place."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=amount("saturation", saturation))

    def _draw(self, rng: Rng) -> ColourMap:
        return ColourMap(_colours.saturation(_factor(self.saturation, rng)))


class HueJitterAug(_Colour):
    """Turns the hue by up to `hue` half turns either way."""

    _is_in_place = False
    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=amount("hue", hue))

    def _draw(self, rng: Rng) -> ColourMap:
        return ColourMap(_colours.hue(self.hue * rng.uniform(-1, 1)))


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in a random order and in place."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        members = [
            (brightness, BrightnessJitterAug(brightness)),
            (contrast, ContrastJitterAug(contrast)),
            (saturation, SaturationJitterAug(saturation)),
        ]
        super().__init__([member for most, member in members if most > 0])


class LightingAug(_Colour):
    """Adds AlexNet's noise along the principal components of colour, in place."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        values, vectors = np.array(eigval, float), np.array(eigvec, float)
        if (values.shape, vectors.shape) != ((3,), (3, 3)):
            raise ConfigError(
                f"eigval and eigvec have the shapes {values.shape} and {vectors.shape}, but must "
                "have (3,) and (3, 3)."
            )
        self._keep(alphastd=amount("alphastd", alphastd), eigval=values, eigvec=vectors)

    def _draw(self, rng: Rng) -> ColourMap:
        amounts = [self.alphastd * rng.normal() for _ in range(3)]
        return ColourMap(SAME, self.eigvec @ (self.eigval * amounts))


class RandomGrayAug(_Colour):
    """Makes all three channels grey, with the chance `p`."""

    _is_in_place = False
    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=amount("p", p))

    def _draw(self, rng: Rng) -> ColourMap | None:
        return _TO_GREY if rng.random() < self.p else None


class ColorNormalizeAug(_Colour):
    """Subtracts `mean` and divides by `std`, in place. Either may be None."""

    mean: Any
    std: Any

    def __init__(self, mean: Any, std: Any) -> None:
        mean, std = (None if own is None else array(own) for own in (mean, std))
        if std is not None and not np.asarray(std).all():
            raise ConfigError("std has a 0, which nothing can be divided by. Pass None for no std.")
        self._keep(mean=mean, std=std)

    @property
    def _effect(self) -> Effect:  # type: ignore[override]
        shapes = [np.shape(own) for own in (self.mean, self.std) if own is not None]
        is_by_channel = all(shape in ((1,), (3,), (1, 3), (1, 1, 3)) for shape in shapes)
        return Effect.FLOATS if is_by_channel else Effect.UNKNOWN

    def __call__(self, src: Any) -> Any:
        return _functions.color_normalize(_in_floats(src), self.mean, self.std)

    def _draw(self, rng: Rng) -> ColourMap:
        mean = np.asarray(0 if self.mean is None else self.mean, float).ravel()
        std = np.asarray(1 if self.std is None else self.std, float).ravel()
        return ColourMap(SAME / std, -mean / std)
