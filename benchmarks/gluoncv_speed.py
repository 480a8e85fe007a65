"""Time the SSD's input with anchor targets on GluonCV, on recfeed.compat.gluoncv and on rf.Loader.

It takes the options of compare.py, and prints the same table. With `--presets` it instead compares
the CPU time of the other loaders in GluonCV's scripts, once each, and the exit status is 1 if
recfeed takes over a third of GluonCV's.
"""

import json
import sys

import compare
from compare import Peer

compare.WORKLOADS[:] = ["ssd"]
kept = {name: compare.PEERS[name] for name in ("recfeed_targets", "gluoncv")}
compare.PEERS.clear()
compare.PEERS.update(
    front=Peer("recfeed", "gluoncv_front", "", "ssd"),
    front_cold=Peer("recfeed", "gluoncv_front", "cold", "ssd"),
    **kept,
)


def presets():
    sys.argv.remove("--presets")
    args = compare.parse_arguments()
    compare.prepare(args)
    command = ["run_gluoncv_presets.py", args.data / "boxes.rec"]
    theirs, ours = (
        json.loads(compare.run(args, environment, *command, *flags).splitlines()[-1])
        for environment, flags in (("mxnet", []), ("recfeed", ["--recfeed"]))
    )
    print("| CPU ms for each image | Epoch | GluonCV | recfeed | Share |\n|---|--:|--:|--:|--:|")
    shares = []
    for name in theirs:
        for epoch, (slow, fast) in enumerate(zip(theirs[name], ours[name]), 1):
            shares.append(fast / slow)
            print(f"| {name} | {epoch} | {slow:.2f} | {fast:.2f} | {shares[-1]:.2f} |")
    return int(max(shares) > 1 / 3)


if __name__ == "__main__":
    sys.exit(presets() if "--presets" in sys.argv else compare.main())
