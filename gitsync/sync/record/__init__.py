"""Record: the intent before any write, and the result whatever it is."""
