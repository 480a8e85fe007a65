"""Sources and plans for tests of boxes and masks."""

import recfeed as rf
from recfeed._core import _native
from recfeed._core.plan import Plan
from support import encode, picture, reference
from support.plans import render

BOXES = rf.Boxes([[4, 2, 36, 22], [30, 10, 50, 38]], [0, 2], [False, True])

_GEOMETRY = "crop pad resize mirror_x mirror_y transpose affine perspective".split()  # noqa: SIM905


class Drawn(rf.Source):
    """One picture, 40 x 56 unless given, with each of the targets. An exception is raised."""

    def __init__(self, targets, pixels=None):
        self.given = targets
        self.encoded = encode(picture(40, 56) if pixels is None else pixels, quality=95)

    def __len__(self):
        return len(self.given)

    def read(self, index):
        if isinstance(self.given[index], Exception):
            raise self.given[index]
        return self.encoded, self.given[index]


def first_batch(source, steps=(), **options):
    with rf.Loader(source, steps, **{"batch_size": len(source), "workers": 0, **options}) as loader:
        return next(iter(loader))


def moved(steps, pixels, target, seed=0):
    """The image after the steps' geometry alone, by nearest neighbour and with black fills.

    Then the target; how many pixels rounding may have moved an edge; and remarks.
    """
    plan, rng = Plan(*pixels.shape), _native.Rng(_native.key(seed))
    plan.carry(target)
    remarks = set()
    for step in steps:
        step.describe(plan, rng)
        remarks |= {"dropped"} if "IoU" in repr(step) else set()
    numbers, reach, (height, width) = [], 0, pixels.shape[:2]
    for name, arguments, _ in reference.operations(plan.numbers):
        if name in _GEOMETRY:
            arguments = list(arguments)
            if name == "pad":
                arguments[5:] = 0, 0, 0
                remarks |= {"mirrored padding"} if arguments[4] else set()
                height, width = height + sum(arguments[:4:2]), width + sum(arguments[1:4:2])
            elif name == "crop":
                height, width = arguments[2:]
            elif name == "transpose":
                height, width = width, height
            elif arguments:
                arguments[2] = _native.Filter.nearest.value
                stretch = max(arguments[0] / height, arguments[1] / width)
                if name != "resize":
                    arguments[9 if name == "affine" else 11 :] = 0, 0, 0
                    stretch = _stretch(arguments[3:], name)
                reach, (height, width) = reach * stretch + 0.51, arguments[:2]
            numbers += [_native.Op[name].value, *arguments]
    return render(pixels, numbers, (height, width, 3)), plan.target, reach, remarks


def _stretch(matrix, name):
    """A bound on how much a warp magnifies. For a perspective it is a generous guess."""
    a, b, _, d, e = matrix[:5]
    return 8 if name == "perspective" else (abs(a) + abs(b) + abs(d) + abs(e)) / abs(a * e - b * d)
