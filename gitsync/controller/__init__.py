"""When to reconcile an app, what a reconcile is to do, and the status that comes of it."""
