"""The old controllers cannot run here, so their writes are made with their marks and field managers."""

import json
import subprocess

import pytest

from gitsync.model.fields import ABSENT, with_field
from gitsync.model.yamltext import dump_yaml
from gitsync.tools.install import ensure_program
from tests.support.cli import gitsync
from tests.support.manifests import widget_definition
from tests.support.waiting import eventually

KINDS = ("Deployment", "Service", "ConfigMap", "ReplicaSet", "Pod")
DROPPED = ("data", "dropped")


def manifests():
    container = {"name": "web", "image": "web:1", "env": [{"name": "MODE", "value": "live"}]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    specs = {
        "Deployment": {
            "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
        },
        "Service": {"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}},
        "ConfigMap": {"data": {"kept": "1", "dropped": "2"}},
    }
    return [
        {"apiVersion": "apps/v1" if kind == "Deployment" else "v1", "kind": kind, "metadata": {"name": "web"}}
        | spec
        for kind, spec in specs.items()
    ]


def marked(body, namespace, **metadata):
    return body | {"metadata": body["metadata"] | {"namespace": namespace} | metadata}


def flux_kustomization(cluster, namespace, repo, flux):
    labels = {
        "kustomize.toolkit.fluxcd.io/name": "shop",
        "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
    }
    for body in manifests():
        cluster.apply(marked(body, namespace, labels=labels), manager="kustomize-controller")
    return "flux", [
        flux(f"kustomization shop --source=deploy --path=./shop --prune --target-namespace={namespace}")
    ]


def flux_release(cluster, namespace, repo, flux, helm="helm"):
    repo.commit({"shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}})
    install = [ensure_program(helm), "install", "shop", repo.path / "shop", "-n", namespace]
    subprocess.run([*install, "--kubeconfig", cluster.kubeconfig], check=True, capture_output=True)
    labels = {"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "flux-system"}
    for body in manifests():
        cluster.patch(
            body["kind"], "web", namespace, {"metadata": {"labels": labels}}, manager="helm-controller"
        )
    options = f"--chart=./shop --release-name=shop --target-namespace={namespace}"
    return "flux", [flux(f"helmrelease shop --source=GitRepository/deploy {options}")]


def flux_release_by_helm_3(*fixtures):
    return flux_release(*fixtures, helm="helm3")


def argocd_application(cluster, namespace, repo, flux):
    for body in manifests():
        tracking = f"shop:{body['apiVersion'].rpartition('/')[0]}/{body['kind']}:{namespace}/web"
        body = marked(body, namespace, annotations={"argocd.argoproj.io/tracking-id": tracking})
        cluster.kubectl("apply", "--field-manager=argocd-controller", "-f", "-", stdin=json.dumps(body))
    spec = {
        "source": {"repoURL": repo.url, "path": "shop", "targetRevision": "main"},
        "destination": {"name": "in-cluster", "namespace": namespace},
        "syncPolicy": {"automated": {"prune": True}},
    }
    metadata = {"name": "shop"}
    return "argocd", [
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}
    ]


def identities(cluster, namespace):
    return {
        (kind, body["metadata"]["name"], body["metadata"]["uid"])
        for kind in KINDS
        for body in cluster.list(kind, namespace)
        if not body["metadata"]["name"].startswith("gitsync-")
    }


@pytest.mark.parametrize(
    "deploy", [flux_kustomization, flux_release, flux_release_by_helm_3, argocd_application]
)
def test_a_handover_changes_no_uid_and_restarts_no_pod(deploy, cluster, namespace, repo, flux, tmp_path):
    file = "shop/templates/web.yaml" if "release" in deploy.__name__ else "shop/web.yaml"
    repo.commit({file: manifests()})
    if deploy is argocd_application:  # Argo CD never applied what is in a subdirectory.
        repo.commit({"shop/old/extra.yaml": with_field(manifests()[2], ("metadata", "name"), "extra")})
    tool, resources = deploy(cluster, namespace, repo, flux)
    if tool == "flux":
        resources.append(
            flux("source git deploy --url=https://git.example.com/r --branch=main", url=repo.url)
        )
    eventually(lambda: cluster.get("Deployment", "web", namespace)["status"].get("readyReplicas") == 2)
    before, spec = identities(cluster, namespace), cluster.get("Deployment", "web", namespace)["spec"]

    text = gitsync("import", tool, "-", stdin="---\n".join(map(dump_yaml, resources))).out
    configuration = tmp_path / "gitsync.yaml"

    def run(command, text):
        configuration.write_text(text)
        return gitsync(command, "shop", "-c", configuration, "--state-namespace", namespace, cluster=cluster)

    unadopted = text.replace("  adopt: true\n", "")
    refused = run("sync", unadopted)
    assert (refused.code, "adopt" in refused.out + refused.err) == (1, True), refused
    assert "spec." not in run("diff", text).out
    assert (synced := run("sync", text)).code == 0, synced
    assert (compared := run("diff", unadopted)).code == 0, compared

    repo.commit({file: [with_field(body, DROPPED, ABSENT) for body in manifests()]})
    assert (synced := run("sync", unadopted)).code == 0, synced
    assert cluster.get("ConfigMap", "web", namespace)["data"] == {"kept": "1"}
    assert cluster.get("Deployment", "web", namespace)["spec"] == spec
    assert identities(cluster, namespace) == before


def test_a_crd_that_flux_left_alone_is_not_upgraded(cluster, namespace, repo, flux, tmp_path):
    old, new = (f"{age}.{namespace}.example.com" for age in ("old", "new"))
    cluster.apply(widget_definition(old), manager="helm-controller")
    before = cluster.get("CustomResourceDefinition", f"widgets.{old}")["spec"]
    definitions = [widget_definition(group, spec_fields=("other",)) for group in (old, new)]
    chart = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
    repo.commit({"shop/Chart.yaml": chart, "shop/crds/all.yaml": definitions})
    resources = [
        flux("source git deploy --url=https://git.example.com/r --branch=main", url=repo.url),
        flux(f"helmrelease shop --source=GitRepository/deploy --chart=./shop --target-namespace={namespace}"),
    ]
    configuration = tmp_path / "gitsync.yaml"
    configuration.write_text(
        gitsync("import", "flux", "-", stdin="---\n".join(map(dump_yaml, resources))).out
    )
    synced = gitsync("sync", "shop", "-c", configuration, "--state-namespace", namespace, cluster=cluster)
    assert synced.code == 0, synced
    assert cluster.get("CustomResourceDefinition", f"widgets.{old}")["spec"] == before
    assert cluster.get("CustomResourceDefinition", f"widgets.{new}")
