"""Class names: when two are one class, and how several lists become one numbering."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from recfeed._core.errors import ConfigError
from recfeed._io.memo import remembered
from recfeed._sources.issues import quoted

# So many texts, of which more than this share differ, are captions and not class names.
_CAPTION_SAMPLES, _CAPTION_SHARE = 100, 0.9


def look_like_captions(different: int, count: int) -> bool:
    return count >= _CAPTION_SAMPLES and different > _CAPTION_SHARE * count


def composed(text: str) -> str:
    """Return the one Unicode form in which names are compared. macOS stores accents apart."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def class_name(text: str) -> str:
    """Return a name from an annotation, where the spaces around it mean nothing."""
    return composed(text).replace("\xa0", " ").strip()


def shared_list(names: list[str]) -> list[str]:
    """Return one list for all the parts of a data set that have these names."""
    return remembered(("classes", tuple(names)), lambda: names)


def _loosely(name: str) -> str:
    return class_name(name).casefold()


def _places(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for number, name in enumerate(names):
        places[key(name)].append(number)
    return places


def _matches(own: Sequence[str], wanted: Sequence[str]) -> list[list[int]]:
    """Return the numbers in `wanted` that each of `own` may have."""
    matches: list[list[int]] = [[] for _ in own]
    for key in (composed, _loosely):
        theirs = _places(wanted, key)
        for name, ours in _places(own, key).items():
            found = theirs.get(name, [])
            # A set of letters has both "a" and "A", which must not become one class.
            if key is _loosely and not len(ours) == len(found) == 1:
                continue
            for turn, number in enumerate(ours):
                matches[number] = [found[turn]] if len(found) == len(ours) else found
        if all(matches):
            break
    return matches


def numbering(own: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the number in `wanted` of each of `own`, or -1 where `wanted` lacks it.

    Letter case counts only where it tells two classes apart. A name that both lists have twice,
    as ImageNet has "crane", is matched in order.
    """
    matches = _matches(own, wanted)
    for name, found in zip(own, matches, strict=True):
        if len(found) > 1:
            raise ConfigError(
                f"`classes` has {quoted(name)} as the classes {found[0]} and {found[1]}, and the "
                "data does not tell which one it means. Give them different names."
            )
    return [found[0] if found else -1 for found in matches]


def spellings(names: Sequence[str]) -> dict[bytes, int]:
    """Return the number for each way in which a name is likely to be stored, as UTF-8.

    A name that the list has twice gets none.
    """
    usual = [(s, n) for n in _lone(names, _loosely) for s in _cases(names[n])]
    exact = [(names[n], n) for n in _lone(names, composed)]
    return {
        unicodedata.normalize(form, spelt).encode(errors="replace"): number
        for spelt, number in usual + exact
        for form in ("NFC", "NFD")
    }


def _lone(names: Sequence[str], key: Callable[[str], str]) -> list[int]:
    return [first for first, *others in _places(names, key).values() if not others]


def _cases(name: str) -> set[str]:
    return {name.lower(), name.upper(), name.title(), name.capitalize()}


def union(lists: Sequence[Sequence[str]]) -> list[str]:
    """Return one list with the classes of all: the longest, followed by the names that it lacks.

    The result is sorted if each list is. Of lists that are equally long, the first leads.
    """
    longest, *others = sorted(lists, key=len, reverse=True)
    joined = list(longest)
    for names in others:
        if names != joined:
            matches = _matches(names, joined)
            joined += [name for name, found in zip(names, matches, strict=True) if not found]
    if len(joined) > len(longest) and all(list(names) == sorted(names) for names in lists):
        joined.sort()
    return joined


def connected(own: Sequence[str], lists: Sequence[Sequence[str]]) -> list[int]:
    """Return the positions of the `lists` that share a name with `own`, or with one that does."""
    known, rest = set(map(_loosely, own)), dict(enumerate(set(map(_loosely, n)) for n in lists))
    while sharing := [position for position, names in rest.items() if names & known]:
        known = known.union(*map(rest.pop, sharing))
    return [position for position in range(len(lists)) if position not in rest]
