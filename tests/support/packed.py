"""For the tests of packing: a reader that shares no code with recfeed, and the real MXNet."""

import json
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from recfeed._cli.main import main
from support.stored import offsets_of


class Record(NamedTuple):
    key: int
    id: int
    label: float | list[float]
    image: bytes


def records(path):
    """Of a .rec in which none is split."""
    data, found = path.read_bytes(), []
    keys = [int(line.split("\t")[0]) for line in path.with_suffix(".idx").read_text().splitlines()]
    for key, offset in zip(keys, offsets_of(path), strict=True):
        magic, length, count, label, record_id = struct.unpack_from("<IIIfQ", data, offset)
        assert (magic, length >> 29) == (0xCED7230A, 0)
        if count:
            label = np.frombuffer(data, "<f4", count, offset + 32).tolist()
        found.append(
            Record(key, record_id, label, data[offset + 32 + 4 * count : offset + 8 + length])
        )
    return found


def command(capsys, *arguments, status=0):
    """What it prints under --json."""
    got = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    assert got == status, err
    return json.loads(out) if out else {"error": err}


def mxnet_home():
    home = Path(os.environ.get("RECFEED_PEERS", "absent"), "mxnet")
    if not (home / "bin" / "python").exists():
        pytest.skip("needs the real MXNet; set RECFEED_PEERS to what benchmarks/setup.sh made")
    return home


def with_mxnet(script, *arguments):
    """Run Python code beside the real MXNet and GluonCV."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [mxnet_home() / "bin" / "python", "-c", script, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
