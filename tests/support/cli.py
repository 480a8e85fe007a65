"""Runs the `recfeed` command in this process."""

import json

from recfeed._cli.main import main


def command(capsys, *arguments, status=0):
    """What it prints under --json."""
    got = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    assert got == status, err
    return json.loads(out) if out else {"error": err}
