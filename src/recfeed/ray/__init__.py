"""Reading, packing, checking and indexing on a Ray cluster, with one machine's results.

Every node needs recfeed, and must reach the data by the same path or URL.
"""

try:
    import ray as _ray  # noqa: F401
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        "recfeed.ray needs Ray. Install it with: pip install 'ray[data]'", name="ray"
    ) from _error

from recfeed.ray._dataset import read
from recfeed.ray._tools import check, index, pack

__all__ = ["check", "index", "pack", "read"]
