"""Apply: the writes, in order."""
