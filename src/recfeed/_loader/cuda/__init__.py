"""Batches on an NVIDIA GPU. docs/gpu.md describes the path; `delivery` is the way in."""
