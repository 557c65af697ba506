"""Tells an app that is meant to be empty from one that is pointed at the wrong files."""

from gitsync.model.errors import Problem
from gitsync.render.result import Render


def why_empty(render: Render, repo: str) -> Problem | None:
    """None if there are objects, or an empty list says that none are meant."""
    if render.found_instead is None:
        return None
    if repo == "-":  # The program before us in the pipe has probably failed.
        return Problem("standard input holds no Kubernetes object", "Check what is piped in.")
    fix = "Check the app's `path`, `include` and `renderer`. To mean none, commit a List with `items: []`."
    return Problem(f"there is no Kubernetes object to sync: {render.found_instead}", fix)
