"""Batches on an NVIDIA GPU. docs/architecture.md describes the path."""
