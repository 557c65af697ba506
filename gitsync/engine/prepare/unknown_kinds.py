"""Explains an apiVersion and kind that the cluster does not serve."""

import difflib

from gitsync.cluster.discovery import Discovery
from gitsync.model.objects import Json


def explain_unknown_kind(body: Json, discovery: Discovery) -> tuple[str, str, tuple[str, ...]]:
    """The cause, the fix and the field to point at."""
    api_version, kind = body["apiVersion"], body["kind"]
    group = api_version.rpartition("/")[0]
    resources = discovery.preferred()
    same_kind = [each for each in resources if each.kind == kind]
    if elsewhere := [each for each in same_kind if each.group == group] or same_kind:
        choices = " or ".join(f"`apiVersion: {each.api_version}`" for each in elsewhere[:3])
        return f"this cluster does not serve {kind} as {api_version}", f"Write {choices}", ("apiVersion",)
    cause = f"this cluster has no kind {kind} in {api_version}"
    in_group = {each.kind.lower(): each.kind for each in resources if each.group == group}
    if near := difflib.get_close_matches(kind.lower(), in_group, n=1, cutoff=0.8):
        return cause, f"Did you mean {in_group[near[0]]}?", ("kind",)
    return cause, "Install its CustomResourceDefinition first, or add that to this app", ("kind",)
