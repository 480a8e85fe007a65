"""A sheet of samples before and after their steps."""
