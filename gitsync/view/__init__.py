"""One account of each app: what it is doing, why, since when, and what a person can do next."""
