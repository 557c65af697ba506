"""Plan: which objects may need a write, and what their bodies should be."""
