"""The clusters that gitsync knows, by the names and addresses that Argo CD's resources have for them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gitsync.cluster.credentials import server_in
from gitsync.config.applying import Cluster, ClusterRef
from gitsync.model.errors import GitsyncError

IN_CLUSTER = ("in-cluster", "https://kubernetes.default.svc")
_REGISTERED = {"argocd.argoproj.io/secret-type": "cluster"}


class KnownCluster(NamedTuple):
    name: str
    server: str
    labels: dict[str, str] | None = None  # None for the own cluster, where the configuration does not list it
    ref: ClusterRef | None = None


def known_clusters(configured: Sequence[Cluster], own_kubeconfig: str | None) -> list[KnownCluster]:
    found = [] if any(each.ref is None for each in configured) else [KnownCluster(*IN_CLUSTER)]
    for each in configured:
        server = IN_CLUSTER[1] if each.ref is None else f"https://{each.name}.invalid"
        with suppress(GitsyncError):  # Its apps say what is wrong with the kubeconfig.
            server = server_in(each.kubeconfig or own_kubeconfig, each.context) if each.ref else server
        found.append(KnownCluster(each.name, server, each.labels | _REGISTERED, each.ref))
    return found
