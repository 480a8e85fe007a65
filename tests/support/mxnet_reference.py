"""MXNet's operations, plainly, on whole images: by OpenCV where MXNet uses it, else by NumPy."""

import numpy as np
import pytest

GREY = np.array([0.299, 0.587, 0.114])
VERBS = {
    *("luma", "cv_resize", "cv_affine", "mx_brightness", "mx_contrast", "mx_saturation"),
    *("mx_hue", "mx_hls", "mx_light", "mx_signed", "standardize", "float_resize"),
}


def opencv():
    return pytest.importorskip("cv2", reason="needs OpenCV")


def _bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def luma(pixels):
    return _bytes(pixels @ GREY + 0.5)[..., None]


def cv_resize(pixels, height, width, method):
    return opencv().resize(pixels, (width, height), interpolation=method).reshape(height, width, -1)


def cv_affine(pixels, height, width, method, *rest):
    """OpenCV 3's warpAffine: positions in 32nds of a pixel. Later versions keep the fraction."""
    cv2, matrix, fill = opencv(), np.reshape(rest[:6], (2, 3)), rest[6:]
    x, y = np.arange(width), np.arange(height)[:, None]
    step = 1024 if method == 0 else 32
    across, down = (
        (np.rint(a * x * 1024) + np.rint((b * y + c) * 1024) + step // 2) // step * step / 1024
        for a, b, c in matrix
    )
    result = cv2.remap(
        pixels.astype(np.float32),
        across.astype(np.float32),
        down.astype(np.float32),
        1 if method == 3 else method,
        borderValue=[*fill, 0, 0, 0][:4],
    )
    return _bytes(result + 0.5).reshape(height, width, -1)


def mx_brightness(pixels, factor, base):
    return _bytes(pixels * factor + base)


def mx_contrast(pixels, factor, base):
    return _bytes(pixels * factor + (pixels @ GREY).mean() * (1 - factor) + base)


def mx_saturation(pixels, factor, base):
    return _bytes(pixels * factor + (pixels @ GREY)[..., None] * (1 - factor) + base)


def mx_hue(pixels, turns):
    cv2 = opencv()
    hls = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2HLS)
    hls[..., 0] = (hls[..., 0] + 360 * turns) % 360
    return _bytes(cv2.cvtColor(hls, cv2.COLOR_HLS2RGB) * 255)


def mx_hls(pixels, *amounts):
    cv2 = opencv()
    hls = np.clip(cv2.cvtColor(pixels, cv2.COLOR_RGB2HLS) + np.array(amounts), 0, [180, 255, 255])
    return cv2.cvtColor(hls.astype(np.uint8), cv2.COLOR_HLS2RGB)


def mx_light(pixels, *amounts):
    return _bytes(pixels + np.array(amounts))


def mx_signed(pixels, *means):
    return np.clip(pixels - np.array(means), -128, 127).astype(np.int8).view(np.uint8)
