"""Other people's charts, from the folder that GITSYNC_CORPUS names."""

import shutil

PLACES = {
    "postgresql": "bitnami-charts/bitnami/postgresql",
    "redis": "bitnami-charts/bitnami/redis",
    "grafana": "grafana-chart/charts/grafana",
    "podinfo": "podinfo/charts/podinfo",
}
# So that two releases of one name can share a cluster.
VALUES = {"grafana": {"rbac": {"namespaced": True}}}


def copy_chart(corpus, name, folder):
    """With its library chart committed, so that nothing is downloaded."""
    shutil.copytree(corpus / PLACES[name], folder)
    if "bitnami" in PLACES[name]:
        shutil.copytree(corpus / "bitnami-charts/bitnami/common", folder / "charts/common")
        (folder / "Chart.lock").unlink(missing_ok=True)
