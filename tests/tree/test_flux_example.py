"""Flux's own example, unchanged. Small charts stand in for the two that the corpus lacks."""

import shutil

from gitsync.model.yamltext import dump_yaml
from tests.daemon.helpers import status_when
from tests.render.helpers import FileServer, Project, run
from tests.support.manifests import deployment
from tests.tree.helpers import waited

GATEWAY = "gateway.networking.k8s.io"
KINDS = {
    "cert-manager": [("cert-manager.io", "ClusterIssuer", "clusterissuers", "Cluster")],
    "gateway-helm": [
        (GATEWAY, "GatewayClass", "gatewayclasses", "Cluster"),
        (GATEWAY, "Gateway", "gateways", "Namespaced"),
        (GATEWAY, "HTTPRoute", "httproutes", "Namespaced"),
    ],
}


def definition(group, kind, plural, scope):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    metadata = {
        "name": f"{plural}.{group}",
        "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
    }
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


def publish(folder, corpus):
    folder.mkdir()
    for name, kinds in KINDS.items():
        (source := Project(folder.parent / name)).write(
            {
                "Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.9.0"},
                "templates/a.yaml": dump_yaml(deployment(name)),
                "crds/all.yaml": "---\n".join(dump_yaml(definition(*each)) for each in kinds),
            }
        )
        run("helm", "package", source.path, cwd=folder)
    run("helm", "package", corpus / "podinfo/charts/podinfo", cwd=folder)
    run("helm", "repo", "index", folder)
    return folder


def test_it_becomes_healthy_follows_a_release_and_holds_one_that_is_removed(fresh_project, corpus, tmp_path):
    project, repo, cluster = fresh_project, fresh_project.repo, fresh_project.cluster
    shutil.copytree(corpus / "flux-example", repo.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    first = repo.commit({})
    # An address that no mirror covers would end at a closed port.
    closed = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9") | {"NO_PROXY": "127.0.0.1"}
    with FileServer(publish(tmp_path / "charts", corpus)) as charts:
        public = (
            "https://stefanprodan.github.io/podinfo",
            "oci://quay.io/jetstack/charts",
            "oci://docker.io/envoyproxy",
        )
        root = {"name": "staging", "path": "clusters/staging", "children": True}
        project.configure(root, settings={"mirrors": dict.fromkeys(public, charts.url)}, interval="300ms")
        with project.daemon(closed):
            waited(project, "staging", first)
            assert project.command("status").code == 0
            assert cluster.get("HTTPRoute", "podinfo", "podinfo")["spec"]["hostnames"] == ["podinfo.staging"]
            assert not [
                each
                for each in cluster.list("CustomResourceDefinition")
                if "fluxcd" in each["metadata"]["name"]
            ]

            values = (repo.path / "apps/staging/podinfo-values.yaml").read_text()
            waited(
                project,
                "staging",
                repo.commit({"apps/staging/podinfo-values.yaml": values + "    replicaCount: 2\n"}),
            )
            assert cluster.get("Deployment", "podinfo", "podinfo")["status"]["readyReplicas"] == 2

            listed = (repo.path / "apps/base/podinfo/kustomization.yaml").read_text()
            repo.commit({"apps/base/podinfo/kustomization.yaml": listed.replace("  - release.yaml\n", "")})
            status_when(project, "podinfo", sync="Held")
            assert cluster.get("Deployment", "podinfo", "podinfo")
