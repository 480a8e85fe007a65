"""`recfeed check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from recfeed._cli import outputs, terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body
from recfeed._cli.data import (
    DataCommand,
    data_arguments,
    expanded,
    opening_data,
    workers_option,
)
from recfeed._cli.flags import in_flags
from recfeed._core.ranks import usable_cores
from recfeed._tools.check import page
from recfeed._tools.check.check import check_locally, open_source
from recfeed._tools.check.problems import LIMIT

_STYLES = {"error": "bold red", "warning": "bold yellow", "fine": "bold green", "": ""}
_SAMPLE_FIELDS = ("index", "path", "key", "offset", "message")


@click.command(cls=DataCommand, short_help="Read every sample, and list all that is wrong.")
@data_arguments
@click.option(
    "--html",
    metavar="FILE",
    help="Also write a page with charts and thumbnails. It is one file that needs no network. An "
    "earlier page is replaced, but no other file is.",
)
@click.option(
    "--strict",
    is_flag=True,
    help="Exit with the status 1 if there is a warning, and not only for an error.",
)
@workers_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=LIMIT,
    show_default=True,
    metavar="N",
    help="The most problems of one kind that --json lists. All are counted.",
)
@command_body
def check(
    warning_log: WarningLog,
    paths: Sequence[str],
    options: dict[str, Any],
    html: str | None,
    strict: bool,
    workers: int | None,
    limit: int,
) -> CommandResult:
    """Read every sample of PATH, and list each bad record, image, label and box with its location.

    An error is something that a loader would refuse, and makes the exit status 1. A warning is
    something that a loader would repair, leave out or let through. Of each kind, the text shows 20
    errors or 5 warnings, --html shows 500, and --json shows up to --limit.

    All splits are checked together unless --split names one, and so are several paths. That finds
    images that are in both a training and a validation set, and sets whose classes differ. It also
    counts classes, image sizes and formats. The data is not changed.

    \b
    Examples:
      recfeed check recfeed-demo/photos
      recfeed check recfeed-demo/voc --html report.html
      recfeed check train.rec val.rec --json
    """
    html = None if html is None else outputs.writable("--html", html, page.GENERATOR_TAG.encode())
    paths = expanded(paths, options)
    with opening_data(paths, options):
        opened = open_source(paths, options)
    with terminal.progress("Checking", len(opened.source)) as advance:
        threads = usable_cores() if workers is None else workers
        report = check_locally(opened, threads, limit, terminal.as_progress(advance))
    report = report._with_reasons(in_flags)

    view = [terminal.text(line, _STYLES[role]) for role, line in report._lines()]
    if html is not None:
        outputs.save(html, report.html().encode())
        view.append(terminal.text(f"Wrote {html}."))
    facts = report.as_dict()
    bad = {p["index"]: p for p in reversed(facts["problems"]) if p["severity"] == "error"}
    facts["bad_samples"] = [
        {**{name: bad[index][name] for name in _SAMPLE_FIELDS}, "stage": bad[index]["kind"]}
        for index in sorted(bad.keys() - {None})
    ]
    return CommandResult(
        facts | {"html": html}, view, is_bad=not report.ok or (strict and bool(report.counts))
    )
