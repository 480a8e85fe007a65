"""JPEGs of each sampling, and regions of them as the native decoder gives them."""

import struct

import recfeed as rf
from recfeed._core.errors import SampleFault


def scan_start(encoded):
    """Where the coded data of a JPEG that Pillow wrote begins."""
    marker = encoded.index(b"\xff\xda")
    return marker + 2 + struct.unpack_from(">H", encoded, marker + 2)[0]


def region_of(encoded, box, table=None):
    """The pixels in (top, left, height, width), and the table if the core had to learn one."""
    chunk, _ = rf.Images([encoded], exif=False)._fetch([0])
    try:
        plan = chunk.plan(0)
        plan.crop(*box)
        return chunk.pixels(0, plan, table), chunk.learnt.get(0)
    except SampleFault as fault:
        raise rf.SampleError(fault.reason) from None
