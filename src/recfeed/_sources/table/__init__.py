"""Tables as a source."""
