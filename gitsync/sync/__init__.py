"""One sync: load, prepare, plan, check, record intent, apply, prune, wait, record.

`pipeline.py` runs the steps in order, and each has a package of its own.
"""
