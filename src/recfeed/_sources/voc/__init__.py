"""PASCAL VOC's XML annotations."""

from recfeed._sources.voc.source import VOC

__all__ = ["VOC"]
