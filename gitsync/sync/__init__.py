"""One sync: load, prepare, plan, check, record intent, apply, prune, wait, record."""
