"""The usual lists of augmenters, which the iterators make from their keywords."""

from __future__ import annotations

from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat.mxnet import _ops
from recfeed.compat.mxnet.image import _augmenters as plain
from recfeed.compat.mxnet.image import _colour_augmenters as colour
from recfeed.compat.mxnet.image import _det_augmenters as det

_MEAN, _STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's


def _size_of(data_shape: Any) -> tuple[int, int]:
    _, height, width = validate.items("data_shape", data_shape, (3,))
    return width, height


def _standard(name: str, value: Any, imagenets: tuple[float, ...]) -> Any:
    if isinstance(value, bool):
        return imagenets if value else None
    if value is not None and np.shape(value)[-1:] not in ((), (1,), (3,)):
        raise ConfigError(
            f"{name} has the shape {np.shape(value)}. Pass a value for each of 3 channels, or True "
            "for ImageNet's."
        )
    return value


def _colouring(
    jitter: tuple[float, float, float], hue: float, noise: float, grey: float, mean: Any, std: Any
) -> list[Any]:
    augmenters: list[Any] = [plain.CastAug()]
    if any(jitter):
        augmenters.append(colour.ColorJitterAug(*jitter))
    if hue:
        augmenters.append(colour.HueJitterAug(hue))
    if plain.amount("pca_noise", noise) > 0:
        augmenters.append(colour.LightingAug(noise, _ops.EIGENVALUES, _ops.EIGENVECTORS))
    if plain.amount("rand_gray", grey) > 0:
        augmenters.append(colour.RandomGrayAug(grey))
    mean, std = _standard("mean", mean, _MEAN), _standard("std", std, _STD)
    if mean is not None or std is not None:
        augmenters.append(colour.ColorNormalizeAug(mean, std))
    return augmenters


def _resizing(side: Any, method: Any) -> list[Any]:
    _ops.checked_method("inter_method", method)
    return [plain.ResizeAug(side, method)] if validate.real("resize", side or 0) > 0 else []


def CreateAugmenter(  # noqa: N802
    data_shape: Any,
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Any]:
    """Resize, crop, mirror, cast, colours and normalise, each if it is asked for.

    Args:
        data_shape: channels, height and width of the result.
        resize: the shorter side, before the crop.
        rand_crop: crop anywhere, and not in the middle.
        rand_resize: with `rand_crop`, crop 8 to 100% of the area.
        mean: a level for each channel, or True for ImageNet's. So is `std`.
    """
    augmenters, size = _resizing(resize, inter_method), _size_of(data_shape)
    if rand_resize and not rand_crop:
        raise ConfigError("rand_resize is a kind of random crop. Also pass rand_crop=True.")
    if rand_resize:
        augmenters.append(plain.RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        crop = plain.RandomCropAug if rand_crop else plain.CenterCropAug
        augmenters.append(crop(size, inter_method))
    if rand_mirror:
        augmenters.append(plain.HorizontalFlipAug(0.5))
    jitter = brightness, contrast, saturation
    return augmenters + _colouring(jitter, hue, pca_noise, rand_gray, mean, std)


def CreateMultiRandCropAugmenter(  # noqa: N802
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> det.DetRandomSelectAug:
    """One of several `DetRandomCropAug`. An argument that is a list has a value for each."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    columns = [own if isinstance(own, list) else [own] for own in given]
    lengths = {len(column) for column in columns}
    if len(lengths - {1}) > 1 or 0 in lengths:
        raise ConfigError(
            f"The crop's settings are lists of {sorted(lengths - {1})} values, but a list must "
            "have one for each crop. Write a single range as a tuple."
        )
    crops = [
        det.DetRandomCropAug(*(column[at % len(column)] for column in columns))
        for at in range(max(lengths))
    ]
    return det.DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(  # noqa: N802
    data_shape: Any,
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[Any]:
    """Resize, crop, mirror, pad, stretch to `data_shape`, cast, colours and normalise.

    Args:
        rand_crop: the chance of a `DetRandomCropAug`, which takes the last arguments.
        rand_pad: the chance of a `DetRandomPadAug`, up to the top of `area_range`.
    """
    augmenters: list[Any] = list(map(det.DetBorrowAug, _resizing(resize, inter_method)))
    if (chance := plain.amount("rand_crop", rand_crop)) > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage
        augmenters.append(CreateMultiRandCropAugmenter(*limits, max_attempts, 1 - chance))
    if rand_mirror:
        augmenters.append(det.DetHorizontalFlipAug(0.5))
    if (chance := plain.amount("rand_pad", rand_pad)) > 0:
        areas = 1.0, validate.items("area_range", area_range, (1, 2))[-1]
        pad = det.DetRandomPadAug(aspect_ratio_range, areas, max_attempts, pad_val)
        augmenters.append(det.DetRandomSelectAug([pad], 1 - chance))
    rest = [
        plain.ForceResizeAug(_size_of(data_shape), inter_method),
        *_colouring((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std),
    ]
    return augmenters + list(map(det.DetBorrowAug, rest))
