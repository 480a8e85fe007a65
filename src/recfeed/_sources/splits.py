"""The splits of a data set: their names, the user's choice of one, and the classes they share."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, absolute, is_url
from recfeed._io.memo import remembered
from recfeed._io.paths import is_web, split_query
from recfeed._sources import classes
from recfeed._sources.folders import visible
from recfeed._sources.issues import quoted

ALL = "all"  # as a value of `split`

_WORDS = "train(?:ing|val)?|val(?:id(?:ation)?)?|test(?:ing)?|eval(?:uation)?|minival|dev"
_FILLER = "(?:set|data|images|imgs|split|seg)"
_SPLIT = re.compile(
    rf"(?:{_FILLER}[-_ ]?)?(?:{_WORDS})(?:[-_ ]?(?:{_FILLER}|dev|[ab]))?[-_ ]?[0-9]*", re.I
)
# The word within a longer name, such as instances_val2017.json, seg_test or TrainSet.
_WORD = re.compile(rf"(?<![A-Za-z])(?i:{_WORDS})(?=(?i:{_FILLER})?(?![a-z]))")
_DIGITS = re.compile(r"[0-9]+")
_LEVELS = 3  # of a path, from its end, in which a split's name is looked for

_takes_all = ContextVar("takes_all", default=False)


def is_split(name: str) -> bool:
    return _SPLIT.fullmatch(name) is not None


def named_for_splits(names: Collection[str]) -> list[str]:
    """Return the names of splits, with those that differ only in a split's word, as pets_val."""
    words = defaultdict(set)
    for name in filter(word_in, names):
        words[_shape(name)].add(meaning(word_in(name)))
    return [n for n in names if is_split(n) or (word_in(n) and len(words[_shape(n)]) > 1)]


def meaning(name: str) -> str:
    """Return one spelling for what people call the same split: "Validation" is "val"."""
    name = name.lower()
    return _WORD.sub(lambda word: re.sub("(ing|id|idation|uation)$", "", word[0]), name)


@contextlib.contextmanager
def all_by_default() -> Iterator[None]:
    """For a caller that only looks at the data: a set opens whole if no split is chosen."""
    token = _takes_all.set(True)
    try:
        yield
    finally:
        _takes_all.reset(token)


def chosen_split(path: str, split: Any, known: Sequence[str], advice: str = "") -> str | None:
    """Return the set's own name for the split that the user asks for, or None for all of it."""
    if split is not None and not isinstance(split, str):
        raise ConfigError(f"split={split!r} must be the name of one split, such as 'train'.")
    if split in known:
        return split
    if split == ALL or (split is None and (len(known) < 2 or _takes_all.get())):
        return None
    # VOC has three more for each class.
    listing = ", ".join(map(quoted, sorted(sorted(known, key=len)[:12], key=_order)))
    if split is None:
        raise ConfigError(
            f"{printable(path)} has the splits {listing}, which must not be mixed by accident. "
            f"Choose one, as in split={min(known, key=_order)!r}, or pass split='all'.{advice}"
        )
    # The word alone also serves for "train2017" or "seg_train".
    for spell in (meaning, lambda name: meaning(word_in(name))):
        if len(found := [name for name in known if spell(name) == meaning(split)]) == 1:
            return found[0]
    others = f"Its splits are {listing}" if known else "It has none at all"
    raise ConfigError(f"{printable(path)} has no split {split!r}. {others}.")


def word_in(name: str) -> str:
    """Return the word for a split in a name, such as "val" in "pets_val2.rec", or nothing."""
    words = _WORD.findall(name)
    return str(words[-1]) if words else ""


def _order(name: str) -> tuple[bool, int, str]:
    return meaning(word_in(name)) != "train", len(name), name


def shared_classes(
    storage: Storage,
    path: str,
    own: Sequence[str],
    classes_at: Callable[[str], Sequence[str] | None],
) -> list[str]:
    """Return the classes of the split at `path`, joined with those of its sibling splits.

    Only siblings that share a class name count. Each of them gets the same list.

    Args:
        classes_at: gives the classes of a sibling, or None if it is not a set of the same kind.
    """
    lists = {}
    for sibling in siblings(storage, path):
        with contextlib.suppress(FormatError):  # opening that split itself reports it
            lists[sibling] = classes_at(sibling)
    return joined_classes(absolute(path), own, lists)


def joined_classes(
    split: str, own: Sequence[str], others: Mapping[str, Sequence[str] | None]
) -> list[str]:
    """Return a split's `own` classes, joined with those of the other splits that share a name."""
    lists = {name: names for name, names in others.items() if names}
    related = [list(lists)[n] for n in classes.connected(own, list(lists.values()))]
    lists[split] = own
    return classes.union([lists[name] for name in sorted([split, *related], key=_order)])


def siblings(storage: Storage, path: str) -> list[str]:
    """Return the paths that differ from `path` in the name of the split, one for each other split.

    That name is in one of the path's last three parts, as in pets/val, pets_val.rec,
    instances_val2017.json and pets/valid/_annotations.coco.json.
    """
    plain, query = split_query(absolute(path))
    parts = plain.split("/")
    # Another host or bucket is no sibling, and must not be sent this address's signature.
    first = 3 if is_url(plain) else 1
    for level in reversed(range(max(len(parts) - _LEVELS, first), len(parts))):
        if not (word := word_in(parts[level])):
            continue
        folder, below, found = "/".join(parts[:level]) + "/", parts[level + 1 :], []
        for name in _namesakes(storage, folder + query, parts[level]):
            renamed = [part.replace(word, word_in(name)) for part in below]
            options = dict.fromkeys(posixpath.join(folder, name, *r) for r in (renamed, below))
            with contextlib.suppress(FormatError):  # `opening` still raises an outage
                found += [each + query for each in options if storage.exists(each + query)][:1]
        if found:
            return found
    return []


def _around_word(name: str) -> tuple[str, str]:
    before, _, after = name.rpartition(word_in(name))
    return before, after


def _shape(name: str) -> str:
    """Shards are numbered differently in each split, so digits do not count."""
    return _DIGITS.sub("", "\0".join(_around_word(name)))


def _namesakes(storage: Storage, folder: str, name: str) -> list[str]:
    """Return the entry of `folder` that is most like `name`, for each other split."""
    own, (before, after) = word_in(name), _around_word(name)
    if is_web(folder):  # which cannot be listed
        return [f"{before}train{after}"] * (meaning(own) != "train")
    by_word = remembered(("splits", folder), lambda: _by_shape(storage, folder)).get(_shape(name))
    return [
        alike if (alike := before + word + after) in names else next(iter(names))
        for word, names in (by_word or {}).items()
        if word != own
    ]


def _by_shape(storage: Storage, folder: str) -> dict[str, dict[str, dict[str, None]]]:
    """Group the names in a folder by their shape, and then by their split's word."""
    groups: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    with contextlib.suppress(FormatError):  # reading may be allowed and listing not
        folders, files = visible(storage, folder)
        for name in (*folders, *files):
            if word := word_in(name):
                groups[_shape(name)][word][name] = None
    return groups
