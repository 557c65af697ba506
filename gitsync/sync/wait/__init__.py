"""Wait: a verdict for each object, until all are ready."""
