"""Reads and changes the bytes of files, with none of recfeed's code."""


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
