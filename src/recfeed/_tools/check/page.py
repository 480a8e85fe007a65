"""A report as one page, which needs no script and no other file."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import groupby

from recfeed._core.text import byte_size
from recfeed._sources.base import Source
from recfeed._tools.check import charts, summary
from recfeed._tools.check.markup import Markup, tag
from recfeed._tools.check.problems import KINDS, Problem, where_text
from recfeed._tools.check.summary import Facts
from recfeed._tools.check.thumbnails import Thumbnail, thumbnail

MARK = '<meta name="generator" content="recfeed check">'

_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{MARK}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>body {{ margin: 0 }} body > .recfeed {{ min-height: 100vh }}</style>
"""
_CARDS, _ROWS = 12, 500  # of each kind
_MAX_BOXES = 200  # on a thumbnail
_BOX = re.compile(r"the box \(([-+.\de]+), ([-+.\de]+), ([-+.\de]+), ([-+.\de]+)\)")
_CODE = re.compile(r"`(recfeed [a-z]+(?: IN OUT)?|on_error)`")


def document(facts: Facts, problems: Sequence[Problem], source: Source) -> str:
    title = tag("title", f"{facts['data']}: {summary.verdict(facts)}")
    return f"{_HEAD}{title}\n{fragment(facts, problems, source)}\n</html>\n"


def fragment(facts: Facts, problems: Sequence[Problem], source: Source) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    state = "error" if not facts["ok"] else "warning" if facts["counts"] else "fine"
    advice = summary.advice(facts, problems)
    header = tag(
        "header",
        tag("p", "recfeed check of ", tag("code", facts["data"]), class_="note"),
        tag("h1", summary.verdict(facts), class_=state),
        advice and tag("p", _prose(advice)),
    )
    panels = [chart(facts) for chart in (charts.classes, charts.box_sides, charts.sizes)]
    body = [
        header,
        tag("div", _figures(facts), class_="figures"),
        _contents(facts, problems),
        tag("div", panels, class_="panels"),
        [
            _section(kind, facts["counts"][kind], list(group), source)
            for kind, group in groupby(problems, lambda problem: problem.kind)
        ],
    ]
    return tag("div", tag("style", Markup(style)), tag("main", body), class_="recfeed")


def _figures(facts: Facts) -> Iterator[Markup]:
    errors, warnings = summary.total(facts, True), summary.total(facts, False)
    figures = [
        (f"{facts['samples']:,}", "samples", None),
        (f"{errors:,}", "errors", "error" if errors else None),
        (f"{warnings:,}", "warnings", "warning" if warnings else None),
        (f"{facts['copies']:,}", "copies", None),
    ]
    if facts["classes"]:
        figures.append((f"{len(facts['classes']):,}", "classes", None))
    if facts["boxes"] is not None:
        figures.append((f"{facts['boxes']:,}", "boxes", None))
        figures.append((f"{facts['without_boxes']:,}", "with no box", None))
    if len(sizes := facts["sizes"]) == 1:
        figures.append((f"{sizes[0]['width']} x {sizes[0]['height']}", "width x height", None))
    if facts["formats"]:
        figures.append((byte_size(facts["image_bytes"]), ", ".join(facts["formats"]), None))
    return (tag("div", tag("b", n, class_=state), tag("span", name)) for n, name, state in figures)


def _contents(facts: Facts, problems: Sequence[Problem]) -> Markup | None:
    links = [
        tag("a", _badge(kind, count), KINDS[kind].title, href=f"#recfeed-{kind}")
        for kind, count in facts["counts"].items()
    ]
    if not links:
        return None
    return tag("section", tag("nav", links), charts.strip(facts, problems), class_="panel")


def _badge(kind: str, count: int) -> Markup:
    return tag(
        "span", f"{count:,}", class_=f"badge {'error' if KINDS[kind].is_error else 'warning'}"
    )


def _section(kind: str, count: int, problems: list[Problem], source: Source) -> Markup:
    first, rest = problems[:_CARDS], problems[_CARDS:_ROWS]
    severity = tag("small", "errors" if KINDS[kind].is_error else "warnings")
    parts = [
        tag("h2", _badge(kind, count), KINDS[kind].title, severity),
        tag("div", [_card(problem, source) for problem in first], class_="cards"),
    ]
    if rest:
        rows = [
            tag("tr", tag("td", tag("code", where_text(p))), tag("td", _reason(p))) for p in rest
        ]
        parts.append(tag("details", tag("summary", f"{len(rest):,} more"), tag("table", rows)))
    if unshown := count - len(first) - len(rest):
        parts.append(tag("p", f"Another {unshown:,} are not on this page.", class_="note"))
    return tag("section", parts, id=f"recfeed-{kind}", class_="problems")


def _card(problem: Problem, source: Source) -> Markup:
    small = None if problem.index is None else thumbnail(source, problem.index)
    picture = small and tag("div", _picture(small, problem), class_="thumb")
    words = tag("div", tag("code", where_text(problem)), tag("p", _reason(problem)))
    return tag("article", picture, words, class_="panel")


def _picture(small: Thumbnail, problem: Problem) -> Markup:
    height, width, margin = small.height, small.width, 0.0
    data = Markup("data:image/jpeg;base64," + base64.b64encode(small.jpeg).decode())
    shapes = [tag("image", href=data, width=width, height=height, preserveAspectRatio="none")]
    shapes += [_rectangle(box, "box") for box in small.boxes[:_MAX_BOXES]]
    if problem.kind in ("clipped", "dropped") and (named := _BOX.match(problem.reason)):
        margin = 0.1 * max(height, width)  # room for what overhangs
        left, top, right, bottom = map(float, named.groups())
        shapes.append(_rectangle([left, top, right, bottom], "culprit"))
        if min(right - left, bottom - top) < margin / 2:
            x, y = (left + right) / 2, (top + bottom) / 2
            shapes.append(tag("circle", cx=x, cy=y, r=margin * 0.8, class_="culprit"))
    box = f"{-margin} {-margin} {width + 2 * margin} {height + 2 * margin}"
    return tag("svg", shapes, viewBox=box, role="img", aria_label=f"sample {problem.index}")


def _rectangle(xyxy: list[float], role: str) -> Markup:
    left, top, right, bottom = (f"{value:.1f}" for value in xyxy)
    return tag("path", d=f"M{left} {top}H{right}V{bottom}H{left}Z", class_=role)


def _reason(problem: Problem) -> list[object]:
    text = problem.reason.rstrip(".") + "."
    return _prose(text[0].upper() + text[1:] if problem.kind != "other" else text)


def _prose(text: str) -> list[object]:
    return [tag("code", part) if n % 2 else part for n, part in enumerate(_CODE.split(text))]
