"""Writes `.rec` files, and the files that go with them."""

from recfeed._tools.writer.record_writer import RecordWriter

__all__ = ["RecordWriter"]
