"""For the tests of bytes on disk: independent readers, and the two ways into the private core."""

import struct

import recfeed as rf
from recfeed._core.errors import SampleFault
from recfeed._tools.seek_index import write_seek_file
from support import DATA

AWKWARD = DATA / "awkward"
GOLDEN = DATA / "golden"


def _crc_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = list(map(_crc_of_byte, range(256)))


def crc32c(data):
    state = 0xFFFFFFFF
    for byte in data:
        state = state >> 8 ^ _CRC_TABLE[(state ^ byte) & 255]
    return state ^ 0xFFFFFFFF


def scan_start(encoded):
    """Where the coded data of a JPEG that Pillow wrote begins."""
    marker = encoded.index(b"\xff\xda")
    return marker + 2 + struct.unpack_from(">H", encoded, marker + 2)[0]


def offsets_of(path):
    """Of the records of a .rec, by its .idx."""
    return [int(line.split("\t")[1]) for line in path.with_suffix(".idx").read_text().splitlines()]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, mask=1):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ mask]))


def contents(folder):
    """Everything under a folder, hidden files included."""
    return {
        p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")
    }


def outcomes(source):
    """For each sample its (image, target), or its error."""
    results = []
    for position in range(len(source)):
        try:
            results.append(source[position])
        except rf.SampleError as error:
            results.append(error)
    return results


def failed(source):
    return [result.index for result in outcomes(source) if isinstance(result, rf.SampleError)]


def write_seek(source, advance=lambda _: None):
    """What `recfeed index` does."""
    return write_seek_file(source, 2, advance)


def region_of(encoded, box, table=None):
    """The pixels in (top, left, height, width), and the table if the core had to learn one."""
    chunk, _ = rf.Images([encoded], exif=False)._fetch([0])
    try:
        plan = chunk.plan(0)
        plan.crop(*box)
        return chunk.pixels(0, plan, table), chunk.learnt.get(0)
    except SampleFault as fault:
        raise rf.SampleError(fault.reason) from None
