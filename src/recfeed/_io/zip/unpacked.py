"""Copies in the cache folder of members that are read at random, which deflate does not allow."""

from __future__ import annotations

import os
import shutil

from recfeed._core import system
from recfeed._core.errors import FormatError, printable
from recfeed._io.cache import digest
from recfeed._io.file import DiskFile, File, writing
from recfeed._io.paths import absolute, unsigned
from recfeed._io.settings import cache_folder, make_cache_folder
from recfeed._io.zip.member import MemberFile


def out_of_zip(file: File) -> File:
    """Return the file, or for a member of a zip its unpacked copy, under the member's own path."""
    if not isinstance(file, MemberFile):
        return file
    path = cache_folder("unzipped", digest(unsigned(absolute(file.path)), file.version).hex())
    try:
        if not os.path.exists(path):
            _unpack(file, path)
    except FormatError:
        raise
    except OSError as error:
        raise FormatError(
            printable(f"{file.path} cannot be unpacked into {os.path.dirname(path)}: ")
            + f"{error.strerror}. Unpack the zip, or set RECFEED_CACHE to another folder."
        ) from error
    copy = DiskFile(path)
    copy.path = file.path
    return copy


def _unpack(member: File, path: str) -> None:
    """Ranks take turns, or one would replace the copy that another has opened."""
    make_cache_folder("unzipped")
    with open(path + ".lock", "wb") as turn:
        system.lock(turn.fileno(), wait=True)
        if not os.path.exists(path):
            with member.open() as content, writing(path) as out:
                shutil.copyfileobj(content, out, 1 << 20)
