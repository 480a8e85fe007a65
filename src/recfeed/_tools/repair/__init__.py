"""Writes a new set from the records that a damaged `.rec` still holds."""
