"""Writes a picture or a page. It replaces one that the same command made, and no other file."""

from __future__ import annotations

import os

from recfeed._cli.command import unwritable
from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._io import writing

_HEAD_BYTES = 512


def writable(flag: str, given: str, mark: bytes) -> str:
    """Call before the work. `mark` is near the start of each file that the command makes."""
    path = validate.path(flag, given)
    if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
        raise ConfigError(f"{flag} names the folder {folder}, which does not exist. Make it first.")
    if not os.access(folder, os.W_OK):
        raise ConfigError(f"{flag} names the folder {folder}, which is read-only. Name another.")
    if os.path.lexists(path) and not _is_ours(path, mark):
        raise ConfigError(
            f"{path} was not made by this command, so it is left as it is. Change {flag}."
        )
    return path


def save(path: str, content: bytes) -> None:
    try:
        with writing(path) as file:
            file.write(content)
    except OSError as error:
        raise unwritable(path, error, "Its folder must be writable and have room") from error


def _is_ours(path: str, mark: bytes) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    return mark in head or not head  # an empty one is from mktemp
