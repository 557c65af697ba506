"""Which apps there are, and the newest commit of each one's source."""
