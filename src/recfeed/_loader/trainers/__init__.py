"""What Lightning and Accelerate need from a loader. docs/trainers.md describes the results."""
