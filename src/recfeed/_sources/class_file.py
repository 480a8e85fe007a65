"""A text file with the name of one class on each line."""

from __future__ import annotations

from recfeed._io import File, read_text
from recfeed._sources.classes import class_name


def read_class_names(file: File) -> list[str]:
    return [name for row in read_text(file).split("\n") if (name := class_name(row).strip('"'))]
