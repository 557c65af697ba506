"""The outside programs that gitsync can install, pinned to conda-forge packages."""

import os
from typing import NamedTuple


class Package(NamedTuple):
    name: str
    version: str


class Program(NamedTuple):
    package: Package
    file: str = ""  # in the package's bin/, where that is not the program's name


_AGE = Package("age", "1.3.1")
_ETCD = Package("etcd", "3.4.16")
_KUBERNETES_SERVER = Package("kubernetes-server", os.environ.get("GITSYNC_SANDBOX_VERSION") or "1.34.3")

PROGRAMS = {
    "age": Program(_AGE),
    "age-keygen": Program(_AGE),
    "argocd": Program(Package("argocd-cli", "3.4.3")),
    "cosign": Program(Package("cosign", "3.0.4")),
    "etcd": Program(_ETCD),
    "etcdctl": Program(_ETCD),
    "flux": Program(Package("flux", "2.8.8")),
    "gitea": Program(Package("gitea", "1.25.5")),
    "helm": Program(Package("kubernetes-helm", "4.2.0")),
    "helm3": Program(Package("kubernetes-helm", "3.19.0"), file="helm"),
    "jq": Program(Package("jq", "1.8.2")),
    "kube-apiserver": Program(_KUBERNETES_SERVER),
    "kube-controller-manager": Program(_KUBERNETES_SERVER),
    "kubectl": Program(Package("kubernetes-client", "1.34.3")),
    "kustomize": Program(Package("kustomize", "5.8.1")),
    "oras": Program(Package("oras", "1.2.3")),
    "redis-server": Program(Package("redis-server", "8.8.0")),
    "sops": Program(Package("go-sops", "3.13.1")),
    "vault": Program(Package("vault", "1.21.4")),
}

RENDERING_PROGRAMS = ("kustomize", "helm", "sops", "jq")
