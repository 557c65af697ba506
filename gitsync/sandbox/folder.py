"""The files in a sandbox's private folder."""

from dataclasses import dataclass
from pathlib import Path

import yaml


@dataclass(frozen=True, slots=True)
class Folder:
    path: Path

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def ca_file(self) -> Path:
        """The API server signs its own certificate, and writes the chain here."""
        return self.path / "certs" / "apiserver.crt"

    @property
    def audit_log(self) -> Path:
        return self.path / "audit.log"

    @property
    def etcd_data(self) -> Path:
        return self.path / "etcd"

    @property
    def etcd_snapshot(self) -> Path:
        return self.path / "etcd.snapshot"

    def write(self, name: str, text: str) -> Path:
        path = self.path / name
        path.touch(mode=0o600)
        path.write_text(text)
        return path


def kubeconfig_text(server: str, ca_file: Path, token: str, namespace: str | None = None) -> str:
    name = "gitsync-sandbox"
    context = {"cluster": name, "user": name} | ({"namespace": namespace} if namespace else {})
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": context}],
            "clusters": [
                {"name": name, "cluster": {"server": server, "certificate-authority": str(ca_file)}}
            ],
            "users": [{"name": name, "user": {"token": token}}],
        }
    )
