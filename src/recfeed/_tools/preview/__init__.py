"""A sheet of samples before and after their steps."""

from recfeed._tools.preview.previewing import preview

__all__ = ["preview"]
