"""`check` tells valid JPEGs of any build from damaged ones that still decode."""

import re

import numpy as np
import pytest
from support import DATA, decode, encode, picture

import recfeed as rf

END, SCAN = b"\xff\xd9", b"\xff\xda"
PIXELS = picture(70, 90)
BASELINE, PROGRESSIVE = (encode(PIXELS, progressive=flag, quality=90) for flag in (False, True))


def suspects(images):
    problems = rf.check(rf.Images(images)).problems
    return sorted(problem.index for problem in problems if problem.kind != "duplicate")


def test_progressive_files_are_valid():
    images = [path.read_bytes() for path in sorted((DATA / "progressive").iterdir())]
    images += [encode(PIXELS, progressive=True, subsampling=n) for n in range(3)]
    images += [encode(PIXELS[..., :1], progressive=True)]
    assert suspects(images) == []


@pytest.mark.parametrize("progressive", [False, True])
def test_fill_bytes_comments_and_trailers_are_valid(progressive):
    plain = encode(PIXELS, progressive=progressive, restart_marker_rows=1)
    start = plain.index(SCAN)
    images = [
        plain[:-2] + b"\xff\xff" + END,
        plain[:start] + re.sub(rb"(?=\xff[\xd0-\xd7])", b"\xff", plain[start:]),
        plain[:-2] + b"\xff\xfe\x00\x14a comment that is." + END,
        plain + BASELINE,
    ]
    for image in images:
        np.testing.assert_array_equal(decode(image), decode(plain))
    assert suspects(images) == []


def test_a_progression_may_end_after_any_scan_but_not_inside_one():
    starts = [found.start() for found in re.finditer(SCAN, PROGRESSIVE)]
    assert suspects([PROGRESSIVE[:start] + END for start in starts[1:]]) == []
    cut = [PROGRESSIVE[: start + 30] + END for start in starts]
    assert suspects(cut) == list(range(len(starts)))


def test_bytes_missing_from_any_scan_show():
    starts = [found.start() for found in re.finditer(SCAN, PROGRESSIVE)]
    ends = [re.compile(rb"\xff[^\0]").search(PROGRESSIVE, at + 2).start() for at in starts]
    images = [PROGRESSIVE[: end - 12] + PROGRESSIVE[end:] for end in ends]
    assert suspects(images) == list(range(len(ends)))
