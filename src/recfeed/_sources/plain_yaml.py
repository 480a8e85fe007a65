"""YAML as plain lists, dicts and text, within limits on its size and depth."""

from __future__ import annotations

from typing import Any

import yaml

from recfeed._core.errors import FormatError, printable
from recfeed._sources.issues import quoted
from recfeed._sources.objects import MAX_DEPTH

MAX_VALUES = 250_000  # with every alias written out
# This loader builds nothing and takes every value as text, so classes such as `no` and `007` keep
# their names.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "seq", "map", "null"))}
_TOO_DEEP = f"it nests values deeper than the limit of {MAX_DEPTH}"


def parse_yaml(path: str, text: str) -> Any:
    """Raises a `FormatError` that names `path`."""
    try:
        _check_limits(text)
        return _plain(yaml.compose(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        reason = f"line {mark.line + 1 if mark else 1} is not valid YAML ({error.problem})"
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and so gets there first
            reason = _TOO_DEEP
    except yaml.YAMLError as error:
        reason = f"it is not valid YAML ({str(error).splitlines()[0]})"
    except ValueError as error:
        reason = str(error)
    raise FormatError(f"{printable(path)}: {printable(reason)}. Fix the file.")


def _check_limits(text: str) -> None:
    """Check tags, depth and size first, since building values recurses and expands aliases."""
    count, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _LOADER):
        if (tag := getattr(event, "tag", None)) not in _PLAIN_TAGS:
            raise ValueError(f"it has the tag {quoted(tag)}, and only plain values are read")
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES + 1  # until it ends, an alias would make it endless
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.NodeEvent):
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if count > MAX_VALUES:
            raise ValueError(
                f"with its aliases written out, it is over the limit of {MAX_VALUES:,} values"
            )


def _plain(node: Any, depth: int = 0) -> Any:
    """Build plain values. PyYAML would let the later of two equal keys win, renaming a class."""
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node and node.value
    mapping: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, item in node.value:
        name, value = str(_plain(key, depth + 1)), _plain(item, depth + 1)
        if name == "<<" and isinstance(value, dict):
            merged |= value
        elif mapping.setdefault(name, value) != value:
            raise ValueError(f"line {key.start_mark.line + 1} gives {quoted(name)} a second value")
    return merged | mapping
