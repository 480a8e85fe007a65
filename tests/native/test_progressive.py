"""Progressive JPEGs are decoded natively, to Pillow's bytes, and odd ones get Pillow's verdict."""

import itertools
import re

import numpy as np
import pytest
from support import DATA, KERNELS, decode, encode, picture
from support.jpeg_regions import SAMPLINGS, cropped, jpeg, random_box

import recfeed as rf
from recfeed._core.errors import SampleFault

VALID = jpeg("4:2:0", 40, 50, progressive=True)


def region_of(encoded, box=None):
    """The pixels, or None for an error; and whether the core decoded them."""
    chunk = rf.Images([encoded], exif=False)._fetch([0])
    try:
        plan = chunk.plan(0)
        plan.crop(*box or (0, 0, plan.height, plan.width))
        return chunk.pixels(0, plan), not chunk.by_pillow
    except SampleFault:
        return None, False


def by_pillow(encoded):
    try:
        return decode(encoded)
    except OSError:
        return None


def assert_native_and_exact(encoded, rng, regions=3):
    expected = decode(encoded)
    size = expected.shape[:2]
    for box in [(0, 0, *size), *(random_box(rng, *size) for _ in range(regions))]:
        pixels, is_native = region_of(encoded, box)
        assert is_native
        assert np.array_equal(pixels, cropped(expected, box)), box


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_sizes_qualities_and_restarts(kernels, sampling):
    rng = np.random.default_rng(0)
    sizes = [(1, 1), (2, 5), (8, 8), (17, 33), (24, 40), (67, 130)]
    restarts = [{}, {"restart_marker_blocks": 3}, {"restart_marker_rows": 1}]
    for size, quality, restart in itertools.product(sizes, (5, 80, 100), restarts):
        encoded = jpeg(sampling, *size, progressive=True, quality=quality, **restart)
        assert_native_and_exact(encoded, rng)


def test_full_blocks_and_long_runs_of_empty_ones(kernels):
    rng = np.random.default_rng(1)
    noise = rng.integers(2, size=(50, 77, 3), dtype=np.uint8) * 255
    flat = np.full((1500, 1500, 1), 99, np.uint8)  # more blocks than one run can cover
    flat[-20:, -20:] = picture(20, 20, channels=1)
    for pixels in (noise, flat):
        assert_native_and_exact(encode(pixels, progressive=True, quality=100), rng)


def test_other_orders_of_scans(kernels):
    """`jpegtran -scans` wrote these, with random bands, bits, groups and restart intervals."""
    paths = sorted((DATA / "progressive").glob("*.jpg"))
    assert len(paths) == 12
    for path in paths:
        assert_native_and_exact(path.read_bytes(), np.random.default_rng(2))


def test_photos(photos):
    rng = np.random.default_rng(3)
    for path in photos[:30]:
        assert_native_and_exact(encode(decode(path.read_bytes()), progressive=True), rng, 1)


def test_missing_and_repeated_scans_are_left_to_pillow():
    starts = [found.start() for found in re.finditer(b"\xff\xda", VALID)]
    assert len(starts) == 10
    odd = [VALID[:start] + b"\xff\xd9" for start in starts[1:]]
    odd += [VALID[:a] + VALID[b:] for a, b in itertools.pairwise(starts)]
    odd += [VALID[:-2] + VALID[starts[-1] :]]
    for encoded in odd:
        pixels, is_native = region_of(encoded)
        assert not is_native
        assert np.array_equal(pixels, by_pillow(encoded))


def test_a_cut_is_found_even_below_the_crop():
    for size in range(len(VALID) - 2):
        assert region_of(VALID[:size], (0, 0, 1, 1))[0] is None


def test_damage_gets_pillows_verdict_on_both_code_paths(monkeypatch):
    rng = np.random.default_rng(4)
    sound = [
        jpeg(sampling, 30, 60, progressive=True, restart_marker_blocks=blocks)
        for sampling, blocks in itertools.product(SAMPLINGS, (0, 4))
    ]
    native = 0
    for encoded in sound * 100:
        damaged = bytearray(encoded)
        damaged[rng.integers(encoded.index(b"\xff\xc4"), len(encoded))] ^= 1 << int(rng.integers(8))
        expected, results = by_pillow(damaged), []
        for kernels in KERNELS:
            monkeypatch.setenv("RECFEED_KERNELS", kernels)
            results.append(region_of(bytes(damaged)))
        pixels, is_native = results[0]
        assert np.array_equal(pixels, results[-1][0])
        assert (pixels is None) == (expected is None)
        assert np.array_equal(pixels, expected)
        native += is_native
    assert native > 100
