"""Face verification sets."""
