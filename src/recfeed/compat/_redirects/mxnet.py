"""`import mxnet` finds this file, which puts `recfeed.compat.mxnet` in its own place."""

from recfeed.compat import install

if __name__ == "mxnet":
    install(force=True)
