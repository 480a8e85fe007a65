"""Tars in WebDataset's naming."""
