"""Writes `.rec` files, and the files that go with them."""
