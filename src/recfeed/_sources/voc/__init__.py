"""PASCAL VOC's XML annotations."""
