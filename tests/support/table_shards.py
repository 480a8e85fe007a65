"""Parquet and Arrow files in each layout that holds images, as pyarrow writes them."""

import functools

import pyarrow as pa
import pyarrow.parquet as pq

from recfeed._io import Storage
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.columns import Schema
from recfeed._sources.table.shards import Shards

IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def parquet(table, path, **options):
    pq.write_table(table, path, **{"row_group_size": 9, **options})


def arrow(table, path, opener=pa.ipc.new_stream, rows=9, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with opener(str(path), table.schema, options=options) as writer:
        writer.write_table(table, rows)


def _parquet(compression, version="1.0", **options):
    return functools.partial(parquet, compression=compression, data_page_version=version, **options)


_SMALL_PAGES = {"write_batch_size": 2, "data_page_size": 50_000}
# Those that the core reads by itself.
NATIVE = {
    "stream": arrow,
    "feather": functools.partial(arrow, opener=pa.ipc.new_file),
    "plain": _parquet("none", use_dictionary=False, **_SMALL_PAGES),
    "plain v2 dictionary": _parquet("none", "2.0"),
    "snappy dictionary": _parquet("snappy"),
    "snappy v2": _parquet("snappy", "2.0", use_dictionary=False),
    "snappy dictionary then plain": _parquet("snappy", dictionary_pagesize_limit=9, **_SMALL_PAGES),
}
LAYOUTS = {
    **NATIVE,
    **{codec: _parquet(codec) for codec in ("gzip", "brotli", "zstd", "lz4")},
    "zstd v2": _parquet("zstd", "2.0", use_dictionary=False, **_SMALL_PAGES),
    "delta": _parquet(
        "snappy",
        use_dictionary=False,
        column_encoding=dict.fromkeys(["image", "image.bytes"], "DELTA_BYTE_ARRAY"),
    ),
    "stream zstd": functools.partial(arrow, compression="zstd"),
    "feather lz4": functools.partial(arrow, opener=pa.ipc.new_file, compression="lz4"),
}


def table_of(values, kind=IMAGE):
    if pa.types.is_struct(kind):
        values = [{"bytes": value, "path": None} for value in values]
    return pa.table({"label": range(len(values)), "image": pa.array(values, kind)})


def shards_of(*paths):
    return Shards(Storage(), list(map(str, paths)))


def read(column, rows=None, limit=WHOLE):
    """Each row's bytes as the core reads them, or the reason why it cannot."""
    rows = list(range(len(column)) if rows is None else rows)
    chunk = Chunk(Schema(column, {}, None), rows, Decoding(), limit)
    faults = chunk.faults
    return [faults[at].reason if at in faults else chunk.encoded(at) for at in range(len(rows))]


def read_files(*paths):
    return read(shards_of(*paths).encoded("image", ""))
