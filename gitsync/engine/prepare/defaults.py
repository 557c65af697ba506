"""The server derives some defaults from other fields, once. Stated by us, they follow those fields."""

from gitsync.engine import kinds
from gitsync.model.fields import EVERY, expand, get_field, with_field
from gitsync.model.objects import Json, dig

_NETWORK_POLICY = ("networking.k8s.io", "NetworkPolicy")


def with_defaults(kind: tuple[str, str], body: Json) -> Json:
    if (
        kind == _NETWORK_POLICY
        and isinstance(body.get("spec"), dict)
        and not dig(body, "spec", "policyTypes")
    ):
        # Else egress rules that a later commit adds would never be enforced.
        types = ["Ingress", "Egress"] if dig(body, "spec", "egress") else ["Ingress"]
        body = with_field(body, ("spec", "policyTypes"), types)
    if pod := kinds.pod_spec_path(body):
        if not dig(body, *pod, "serviceAccountName") and (account := dig(body, *pod, "serviceAccount")):
            body = with_field(body, (*pod, "serviceAccountName"), account)
        for path in list(expand(body, (*pod, "volumes", EVERY))):
            if isinstance(volume := get_field(body, path), dict) and volume.keys() == {"name"}:
                body = with_field(body, (*path, "emptyDir"), {})
    return body
