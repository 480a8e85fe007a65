"""Paths that may be URLs. The results have forward slashes, which Windows takes too."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator

# The part before "::" is fsspec's way to put one file system over another.
_URL = re.compile(r"(?:[A-Za-z][\w+.-]*::)*([A-Za-z][\w+.-]+)://")
# The fields of a query with which S3, CloudFront, Google and Azure sign an address.
_SIGNING = re.compile(
    r"(x-(amz|goog)-[^=]*|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid"
    r"|sig|s[etprv]|spr|sk(oid|tid|[tesv]))=",
    re.IGNORECASE,
)
_ZIP = re.compile(rf"(?<=[^/])\.zip(?=[/{re.escape(os.sep)}]|$)", re.IGNORECASE)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_web(path: str) -> bool:
    return (scheme := _URL.match(path)) is not None and scheme[1] in ("http", "https")


def split_query(path: str) -> tuple[str, str]:
    """Split off a web address's query, such as a signature, which is no part of the file's name."""
    plain, mark, query = path.partition("?") if is_web(path) else (path, "", "")
    return plain, mark + query


def unsigned(path: str) -> str:
    """Drop a web address's signature. The rest of the query stays, as it may choose the file."""
    plain, query = split_query(path)
    kept = "&".join(field for field in query[1:].split("&") if not _SIGNING.match(field))
    return f"{plain}?{kept}" if kept else plain


def unquoted(path: str) -> str:
    """Return a web address without its query, spelled as a disk would spell the names in it."""
    if not is_web(path):
        return path
    from urllib.parse import unquote

    return unquote(split_query(path)[0], errors="surrogateescape")


def split_at_zips(path: str) -> Iterator[tuple[str, str]]:
    """Yield each start of the path that is named like a zip, and the rest as a disk spells it.

    A host or a bucket is no zip, whatever its name.
    """
    plain, query = split_query(path)
    for found in _ZIP.finditer(plain):
        if not (scheme := _URL.match(plain)) or "/" in plain[scheme.end() : found.start()]:
            rest = unquoted(plain)[len(unquoted(outer := plain[: found.end()])) :]
            yield outer + query, rest.replace(os.sep, "/")


def suffix_of(path: str) -> str:
    """Return the suffix in lower case, with its dot."""
    return os.path.splitext(split_query(path)[0])[1].lower()


def folder_of(path: str) -> str:
    plain, query = split_query(path)
    return os.path.dirname(plain) + query


def renamed(path: str, old: str, new: str) -> str:
    """Append the suffix `new`, in place of `old` if the name ends in that."""
    plain, query = split_query(path)
    return (plain[: -len(old)] if old and suffix_of(path) == old else plain) + new + query


def is_pattern(path: str) -> bool:
    return any(char in split_query(path)[0] for char in "*?[")


def absolute(path: str) -> str:
    """Return a path that still names the same file after the working directory changes."""
    if not (scheme := _URL.match(path)):
        return os.path.abspath(path).replace(os.sep, "/")
    rest, query = split_query(path)
    rest = rest[scheme.end() :]
    # An object store takes dots literally. Any other oddity may be part of a key, so it stays.
    if {".", ".."} & set(rest.split("/")):
        rest = posixpath.normpath(rest)
    return scheme[0] + (rest.rstrip("/") or rest) + query


def join(folder: str, *parts: str) -> str:
    """Like `os.path.join`, where a URL counts as an absolute path."""
    for part in parts:
        if is_url(part) or os.path.isabs(part):
            folder = part
        elif is_web(folder):
            from urllib.parse import quote

            plain, query = split_query(folder)
            folder = posixpath.join(plain, quote(os.fsencode(part), safe="/*")) + query
        else:
            folder = posixpath.join(folder, part)
    return absolute(folder) if is_url(folder) else folder.replace(os.sep, "/")
