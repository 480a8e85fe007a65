"""Pascal VOC's XML annotations."""
