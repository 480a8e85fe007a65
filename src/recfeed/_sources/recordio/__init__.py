"""MXNet's files: `.rec`, `.idx` and `.lst`, with recfeed's `.meta`."""
