"""Draw the README's chart: `python benchmarks/chart.py runs.jsonl > docs/speed.svg`.

runs.jsonl is what `jobs.py --json` wrote. The last line for each job counts.
"""

import json
import sys
from html import escape
from pathlib import Path

from jobs import EVERYDAY

PEERS = {
    "dali": "DALI",
    "ffcv": "FFCV",
    "gluoncv_no_targets": "GluonCV",
    "mxnet": "MXNet",
    "opencv": "OpenCV",
    "pillow": "Pillow",
    "tfdata": "tf.data",
    "torchcodec": "TorchCodec",
    "turboloader": "TurboLoader",
    "ultralytics": "Ultralytics",
}
WIDTH, LEFT, LONGEST, TOP, ROW = 720, 280, 380, 72, 32
FIRST, LATER = "#90b8e6", "#1565c0"


def main():
    runs = {run["job"]: run for run in map(json.loads, Path(sys.argv[1]).read_text().splitlines())}
    rows = []
    for job, (label, ours) in EVERYDAY.items():
        peer, ms = runs[job]["peer"], runs[job]["ms"]
        first, later = (theirs / own for theirs, own in zip(ms[peer], ms[ours], strict=True))
        rows.append((later, first, label, PEERS.get(peer, peer)))
    unit, bottom = LONGEST / max(rows)[0], TOP + ROW * len(rows)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 8}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>\n'
        '<text x="16" y="28" font-size="16" font-weight="bold">'
        "How many times less CPU time recfeed takes than the fastest peer</text>"
    )
    for x, colour, name in (LEFT, LATER, "later epochs"), (LEFT + 130, FIRST, "first epoch"):
        print(f'<rect x="{x}" y="44" width="12" height="12" fill="{colour}"/>')
        print(f'<text x="{x + 18}" y="55">{name}</text>')
    for row, (later, first, label, peer) in enumerate(sorted(rows, reverse=True)):
        y = TOP + ROW * row
        print(f'<text x="16" y="{y + 17}">{escape(label)}</text>')
        print(f'<text x="{LEFT - 10}" y="{y + 17}" text-anchor="end" fill="#667">{peer}</text>')
        for top, gain, colour in (y, later, LATER), (y + 13, first, FIRST):
            length = round(unit * gain)
            print(f'<rect x="{LEFT}" y="{top}" width="{length}" height="12" fill="{colour}"/>')
            print(f'<text x="{LEFT + length + 6}" y="{top + 10}" font-size="11">{gain:.1f}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
