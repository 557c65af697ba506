"""The steps of a sync: build, plan, execute, assess. `controller/reconcile.py` runs them."""
