"""`pack` writes any source as `.rec` files, and `unpack` writes a source as image files."""
