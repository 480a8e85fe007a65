"""Time MXNet's data code on MXNet and on recfeed.compat.mxnet, with the same keywords and cores.

It takes the options of compare.py, and prints the same tables.
"""

import sys

import compare
from compare import Peer

ALL = "crop augmented gluon image image_val image_colours prefetched det det_val det_colours"

compare.WORKLOADS[:] = ALL.split()
compare.PEERS.clear()
compare.PEERS.update(
    recfeed=Peer("recfeed", "mxnet_front", "recfeed", ALL),
    recfeed_cold=Peer("recfeed", "mxnet_front", "recfeed_cold", ALL),
    mxnet=Peer("mxnet", "mxnet_front", "", ALL),
    mxnet_pair=Peer("mxnet", "mxnet_front", "pair", "crop augmented"),
)

if __name__ == "__main__":
    sys.exit(compare.main())
