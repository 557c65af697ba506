"""Declarations, and a project whose one configured app is the root of a tree."""

from gitsync.model.yamltext import dump_yaml
from tests.support.cli import gitsync
from tests.support.waiting import eventually

FLUX_SYSTEM = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
_FLUX_GROUPS = {"Kustomization": "kustomize", "HelmRelease": "helm"} | dict.fromkeys(
    ("Alert", "Provider", "Receiver"), "notification"
)


def app(name, **spec):
    return {
        "apiVersion": "gitsync.dev/v1",
        "kind": "App",
        "metadata": {"name": name},
        "spec": {"path": name} | spec,
    }


def flux(kind, name, namespace="flux-system", /, **spec):
    group = f"{_FLUX_GROUPS.get(kind, 'source')}.toolkit.fluxcd.io"
    return {
        "apiVersion": f"{group}/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def kustomization(name, namespace="flux-system", /, **spec):
    return flux(
        "Kustomization", name, namespace, **{"path": name, "sourceRef": FLUX_SYSTEM, "prune": True} | spec
    )


def release(name, namespace, /, **spec):
    chart = {"spec": {"chart": "chart", "sourceRef": FLUX_SYSTEM, "reconcileStrategy": "Revision"}}
    return flux("HelmRelease", name, namespace, **{"chart": chart} | spec)


def argo(kind, name, wave=None, /, **spec):
    metadata = {"name": name, "namespace": "argocd"}
    metadata |= {"annotations": {"argocd.argoproj.io/sync-wave": str(wave)}} if wave is not None else {}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def application(name, url, namespace, wave=None, **spec):
    usual = {
        "project": "default",
        "source": {"repoURL": url, "path": name},
        "destination": {"name": "in-cluster", "namespace": namespace},
        "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
    }
    return argo("Application", name, wave, **usual | spec)


def chart(text="{{ .Values.text }}", folder="chart"):
    """Its one object is a ConfigMap with the release's name."""
    body = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}'}\n"
    body += f"data: {{key: '{text}'}}\n"
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
        f"{folder}/templates/a.yaml": body,
    }


def with_root(project, settings=None, **root):
    project.configure({"name": "root", "children": True} | root, settings=settings, interval="300ms")
    return project


def survey(repo, *arguments, settings=None, **root):
    """The apps of `gitsync tree --offline`, by name."""
    config = repo.path.parent / "tree.yaml"
    root = {"name": "root", "repo": repo.url, "path": "root", "children": True} | root
    config.write_text(dump_yaml({"apps": [root]} | (settings or {})))
    done = gitsync("tree", "-c", config, "--offline", "-o", "json", *arguments)
    apps = {each["name"]: each for each in done.json["apps"]}
    assert done.code == any(each["problems"] for each in apps.values()), done
    return apps


def stopped(apps):
    return {name: " ".join(each["problems"]) for name, each in apps.items() if each["problems"]}


def gone(project, name):
    eventually(lambda: project.record(name) is None)


def waited(project, name, revision):
    done = project.command("wait", name, "--revision", revision, "--timeout", "60s")
    assert done.code == 0, (done, project.command("status").out)
