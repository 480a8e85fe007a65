"""What Lightning and Accelerate need from a loader. See docs/scale.md."""
