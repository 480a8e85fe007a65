"""Thrift's compact protocol, in which Parquet writes its footer and its pages' headers."""

from __future__ import annotations

from typing import Any, BinaryIO

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_MAX_NESTING = 16


def read_varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number is too long")


def read_struct(file: BinaryIO, depth: int = 0) -> dict[int, Any]:
    """Its fields by number. Texts and floats are passed over, and are None."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := file.read(1)[0]:
        step, kind = divmod(byte, 16)
        number = number + step if step else _read_value(file, _I16, depth)
        fields[number] = kind == _TRUE if kind <= _FALSE else _read_value(file, kind, depth)
    return fields


def _read_value(file: BinaryIO, kind: int, depth: int) -> Any:
    if _I16 <= kind <= _I64:
        half, is_negative = divmod(read_varint(file), 2)
        return ~half if is_negative else half
    if kind <= _BYTE:
        return file.read(1)[0]
    if kind <= _BINARY:
        file.seek((8 if kind == _DOUBLE else read_varint(file) % 2**31) + file.tell())
        return None
    if kind not in (_LIST, _SET, _STRUCT) or depth >= _MAX_NESTING:
        raise ValueError("its metadata is not valid")
    if kind == _STRUCT:
        return read_struct(file, depth + 1)
    count, kind = divmod(file.read(1)[0], 16)
    if kind == _DOUBLE:  # passing over them would never find the end of the bytes
        raise ValueError("its metadata is not valid")
    count = read_varint(file) if count == 15 else count
    return [_read_value(file, kind, depth + 1) for _ in range(count)]
