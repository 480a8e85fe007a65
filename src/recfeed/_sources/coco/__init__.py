"""COCO's JSON annotations."""
