"""HTML that is safe by construction: whatever is not made here is escaped."""

from __future__ import annotations

import html
from collections.abc import Iterable

from recfeed._core.errors import printable


class Markup(str):
    __slots__ = ()


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """A child may be a list of them, or None. In an attribute's name `_` stands for `-`."""
    shown = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{shown}>{''.join(map(_escaped, children))}</{name}>")


def _escaped(value: object) -> str:
    if isinstance(value, Markup) or value is None:
        return value or ""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "".join(map(_escaped, value))
    return f"{value:.6g}" if isinstance(value, float) else html.escape(printable(value))
