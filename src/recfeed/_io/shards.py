"""Sets whose files say how many they are, as train-00002-of-00004.rec does."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterable

from recfeed._core.errors import FormatError, printable

_NUMBERED = re.compile(r"(.*?)([0-9]{1,7})([-_.]?of[-_.]?)([0-9]{1,7})(?![0-9])(.*)", re.I | re.S)


def require_all_shards(paths: Iterable[str], pattern: str = "*") -> None:
    """Refuse the matches of a glob, or the files of a folder, if they lack a shard.

    A shard that `pattern` does not ask for is not missed.
    """
    sets: dict[tuple[str, ...], dict[int, re.Match[str]]] = defaultdict(dict)
    for folder, name in map(os.path.split, paths):
        if found := _NUMBERED.fullmatch(name):
            # The rest of the name, such as a hash, may differ from shard to shard.
            key = folder, found[1], found[3], found[4], os.path.splitext(name)[1]
            sets[key][int(found[2])] = found
    for (folder, before, of, total, _), present in sets.items():
        first, example = int(0 not in present and int(total) in present), present[min(present)]
        names = (
            f"{before}{number:0{len(example[2])}}{of}{total}{example[5]}"
            for number in range(first, first + int(total))
            if number not in present
        )
        if missing := fnmatch.filter(names, os.path.basename(pattern)):
            raise FormatError(
                f"{printable(os.path.join(folder, missing[0]))} is missing: only {len(present)} of "
                f"the {int(total)} shards are there. Copy the rest, or to use just these, name "
                "them in a list or with braces."
            )
