"""The charts of a report's page."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from recfeed._core.text import counted
from recfeed._tools.check.markup import Markup, tag
from recfeed._tools.check.problems import Problem
from recfeed._tools.check.summary import Facts, side_range

_BARS = 24  # with more classes, the two ends get bars and all get a curve
_WIDTH, _HEIGHT = 480, 300
_LEFT, _BOTTOM, _EDGE = 64, 40, 16
_CELLS = 96  # along each axis of the sizes
_STRIP_CELLS = 200


def classes(facts: Facts) -> Markup | None:
    ranked = sorted(facts["classes"], key=lambda item: -item["total"])
    if not ranked or not ranked[0]["total"]:
        return None
    unit = {"boxes": "Boxes", "mask": "Masks"}.get(facts["labels"], "Samples")
    top, heading = ranked[0]["total"], tag("h2", f"{unit} of each class")
    if len(ranked) <= _BARS:
        return tag("section", heading, _bars(ranked, top), class_="panel")
    ends = [
        tag("div", tag("h3", title), _bars(items, top))
        for title, items in (("Most", ranked[:6]), ("Fewest", ranked[-6:]))
    ]
    curve = _curve([item["total"] for item in ranked])
    return tag("section", heading, curve, tag("div", ends, class_="ends"), class_="panel")


def _bars(items: Sequence[Facts], top: int) -> Markup:
    cells = [
        [
            tag("span", item["name"], class_="name", title=f"{item['label']}: {item['name']}"),
            tag("span", tag("i", style=f"width:{100 * item['total'] / top:.2f}%"), class_="track"),
            tag(
                "span", f"{item['total']:,}", class_="number" if item["total"] else "number warning"
            ),
        ]
        for item in items
    ]
    return tag("div", cells, class_="bars")


def _curve(totals: list[int]) -> Markup:
    plot, steps = _Plot(len(totals), totals[0], 170), min(len(totals), _WIDTH)
    points = [f"{plot.x(0):.1f},{plot.y(0):.1f}"]
    for step in range(steps):
        y = plot.y(totals[step * len(totals) // steps])
        points += [f"{plot.x(at * len(totals) / steps):.1f},{y:.1f}" for at in (step, step + 1)]
    points.append(f"{plot.x(len(totals)):.1f},{plot.y(0):.1f}")
    area = tag("polygon", points=" ".join(points), class_="area")
    return plot.svg([area], f"the {len(totals):,} classes, from the largest to the smallest", "")


def box_sides(facts: Facts) -> Markup | None:
    if not (listed := facts["box_sides"]):
        return None
    items = [
        {"label": "pixels", "name": f"{item['from']:,} to {item['to']:,}", "total": item["boxes"]}
        for item in listed
    ]
    bars = _bars(items, max(item["boxes"] for item in listed))
    note = tag("p", "In pixels: the side of a square with the box's area.", class_="note")
    return tag("section", tag("h2", "Box sizes"), bars, note, class_="panel")


def sizes(facts: Facts) -> Markup | None:
    if len(listed := facts["sizes"]) < 2:
        return None
    plot = _Plot(side_range(facts, "width")[2], side_range(facts, "height")[2], _HEIGHT)
    cells: Counter[tuple[int, int]] = Counter()
    commonest: dict[tuple[int, int], Facts] = {}
    for size in listed:
        cell = size["width"] * _CELLS // plot.right, size["height"] * _CELLS // plot.top
        cells[cell] += size["samples"]
        commonest.setdefault(cell, size)
    most = max(cells.values())
    dots = [
        tag(
            "circle",
            tag("title", f"{counted(count, 'image')} at or near {_size(commonest[cell])}"),
            cx=plot.x(commonest[cell]["width"]),
            cy=plot.y(commonest[cell]["height"]),
            r=2.5 + 9 * math.sqrt(count / most) * (most > 1),
            class_="dot",
        )
        for cell, count in cells.most_common()
    ]
    usual = "; ".join(f"{_size(size)} ({size['samples']:,})" for size in listed[:3])
    note = f"{counted(len(listed), 'size')}. {'Commonest: ' * (len(listed) > 3)}{usual}."
    chart = plot.svg(dots, "width", "height")
    return tag(
        "section", tag("h2", "Image sizes"), chart, tag("p", note, class_="note"), class_="panel"
    )


def _size(size: Facts) -> str:
    return f"{size['width']} wide by {size['height']} high"


def strip(facts: Facts, problems: Sequence[Problem]) -> Markup | None:
    """Where in the source the problems are. A run of them points to one accident."""
    count, cells = facts["samples"], min(facts["samples"], _STRIP_CELLS)
    marks = {
        problem.index * cells // count: problem.severity
        for problem in reversed(problems)  # errors come first, and so win
        if problem.index is not None
    }
    if not marks:
        return None
    ticks = [
        tag("i", class_=severity, style=f"left:{100 * cell / cells:.2f}%;width:{100 / cells:.2f}%")
        for cell, severity in sorted(marks.items())
    ]
    ends = [
        tag("span", words) for words in ("sample 0", "where the problems are", f"{count - 1:,}")
    ]
    return tag("div", tag("div", ticks, class_="strip"), tag("p", ends, class_="note axis"))


class _Plot:
    """Two axes that start at 0."""

    def __init__(self, right: int, top: int, height: int) -> None:
        self._steps = _step(right), _step(top)
        self.right, self.top = (
            step * -(-end // step) for end, step in zip((right, top), self._steps, strict=True)
        )
        self._height = height

    def x(self, value: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - 2 * _EDGE) * value / self.right

    def y(self, value: float) -> float:
        return _EDGE + (self._height - _BOTTOM - _EDGE) * (1 - value / self.top)

    def svg(self, marks: list[Markup], across: str, up: str) -> Markup:
        parts, floor = [], self.y(0)
        for value in range(0, self.right + 1, self._steps[0]):
            x = self.x(value)
            parts.append(tag("line", x1=x, x2=x, y1=_EDGE, y2=floor))
            parts.append(tag("text", f"{value:,}", x=x, y=floor + 16, text_anchor="middle"))
        for value in range(0, self.top + 1, self._steps[1]):
            y = self.y(value)
            parts.append(tag("line", x1=_LEFT, x2=self.x(self.right), y1=y, y2=y))
            parts.append(tag("text", f"{value:,}", x=_LEFT - 6, y=y + 4, text_anchor="end"))
        middle, turned = self.x(self.right / 2), f"translate(12 {self.y(self.top / 2)}) rotate(-90)"
        parts.append(tag("text", across, x=middle, y=self._height - 5, text_anchor="middle"))
        parts.append(tag("text", up, transform=turned, text_anchor="middle"))
        box = f"0 0 {_WIDTH} {self._height}"
        return tag("svg", parts, marks, viewBox=box, class_="chart", role="img", aria_label=across)


def _step(end: int) -> int:
    """A round distance between ticks, of which there are six at most."""
    power = 10 ** max(len(str(end)) - 2, 0)
    return int(next(power * n for n in (1, 2, 5, 10, 20) if end <= 6 * power * n))
