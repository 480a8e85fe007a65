"""How everything else reaches files, on a disk or at a URL."""

from recfeed._core.threads import in_parallel
from recfeed._io.file import (
    DiskFile,
    File,
    MissingFileError,
    PendingFile,
    file_status,
    keep_permissions,
    unreadable,
    writing,
)
from recfeed._io.memo import opening, share_of
from recfeed._io.paths import (
    absolute,
    folder_of,
    is_pattern,
    is_url,
    join,
    renamed,
    suffix_of,
)
from recfeed._io.settings import cache_folder, make_cache_folder
from recfeed._io.storage import Storage
from recfeed._io.text import open_text, read_listing, read_text

__all__ = [
    "DiskFile",
    "File",
    "MissingFileError",
    "PendingFile",
    "Storage",
    "absolute",
    "cache_folder",
    "file_status",
    "folder_of",
    "in_parallel",
    "is_pattern",
    "is_url",
    "join",
    "keep_permissions",
    "make_cache_folder",
    "open_text",
    "opening",
    "read_listing",
    "read_text",
    "renamed",
    "share_of",
    "suffix_of",
    "unreadable",
    "writing",
]
