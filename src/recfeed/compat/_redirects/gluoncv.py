"""`import gluoncv` finds this file, which puts `recfeed.compat.gluoncv` in its own place."""

from recfeed.compat import install

if __name__ == "gluoncv":
    install(force=True)
