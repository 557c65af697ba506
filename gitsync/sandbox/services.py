"""The cloud's part: an address for each LoadBalancer."""

from gitsync.model.objects import Json, dig
from gitsync.sandbox.client import Write, status_write
from gitsync.sandbox.view import View


def assign_address(service: Json, _: View) -> list[Write]:
    spec = service["spec"]
    ours = spec["type"] == "LoadBalancer" and "loadBalancerClass" not in spec
    if not ours or dig(service, "status", "loadBalancer", "ingress"):
        return []
    address = spec["clusterIP"]  # unique, and on loopback
    return [status_write("services", service, {"loadBalancer": {"ingress": [{"ip": address}]}})]
