"""From any source to `.rec` files, and back to image files."""
