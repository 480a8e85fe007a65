"""Pillow images that record what is done to them, and decode only what the result needs.

Importing this package imports Pillow, so other packages import it where they first use it.
"""

from recfeed._deferred.context import deferring, imread, obstacle
from recfeed._deferred.image import pending_of
from recfeed._deferred.pending import Pending
from recfeed._deferred.session import SeekTables

__all__ = ["Pending", "SeekTables", "deferring", "imread", "obstacle", "pending_of"]
