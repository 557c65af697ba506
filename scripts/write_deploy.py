"""Rewrites the objects in deploy/ from gitsync/install, which `gitsync install` also prints."""

from pathlib import Path

from gitsync.install import rbac, workload
from gitsync.install.installation import Installation
from gitsync.model.yamltext import dump_yaml

DEPLOY = Path(__file__).parent.parent / "deploy"
HEADER = "# Written by scripts/write_deploy.py. Change it with a patch in your overlay.\n"
FILES = {
    "base/deployment.yaml": [workload.deployment()],
    "base/service.yaml": [workload.service()],
    "base/rbac.yaml": rbac.state_rights(),
    "overlays/cluster-wide/namespace.yaml": [workload.namespace(workload.NAME)],
    "overlays/cluster-wide/rbac.yaml": rbac.cluster_rights(workload.NAME),
    "overlays/namespace-only/rbac.yaml": rbac.namespace_rights(),
}

for name, objects in FILES.items():
    (DEPLOY / name).write_text(HEADER + "---\n".join(map(dump_yaml, objects)), encoding="utf-8")

example = Installation("https://git.example.com/acme/deploy.git", workload.NAME, path="shop")
(DEPLOY / "base" / workload.CONFIG_FILE).write_text(example.configuration(), encoding="utf-8")
