"""Whole public repositories, as they stand. The real flux judges each Kustomization."""

import shutil

import pytest

from gitsync.render.sops import scalars
from tests.support.cli import gitsync
from tests.support.declared_apps import by_identity, read_tree
from tests.support.flux_build import all_rendered, flux_build
from tests.support.repo import Repo

# The origin, the root's path, and how many apps there are at least.
REPOSITORIES = {
    "flux-example": ("fluxcd/flux2-kustomize-helm-example", "clusters/staging", 7),
    "flux-multi-tenancy/main": ("fluxcd/flux2-multi-tenancy", "clusters/staging", 6),
    "flux-home-ops": ("onedr0p/home-ops", "kubernetes/flux/cluster", 140),
    "argocd-homelab": ("vehagn/homelab", "k8s/sets", 48),
}
LEFT_OUT = {
    "flux-home-ops": [
        "kubernetes/apps/default/sonarr/app/resources/refresh-series.sh",
        "kubernetes/apps/default/sonarr/app/resources/tag-resolution.sh",
    ]
}


def checkout(corpus, name, folder):
    repo = Repo(shutil.copytree(corpus / name, folder / "checkout"))
    repo.git("remote", "add", "origin", f"https://github.com/{REPOSITORIES[name][0]}")
    repo.commit(dict.fromkeys(LEFT_OUT.get(name, ()), ""))
    return repo.path


@pytest.mark.parametrize("name", REPOSITORIES)
def test_nearly_all_apps_are_read_with_no_problem(name, corpus, tmp_path):
    _, path, at_least = REPOSITORIES[name]
    apps = gitsync("tree", checkout(corpus, name, tmp_path) / path, "--offline", "-o", "json").json["apps"]
    stopped = {each["name"]: each["problems"] for each in apps if each["problems"]}
    assert len(apps) >= at_least
    assert len(stopped) <= 0.05 * len(apps), stopped


def fields(bodies):
    return {(key, path): value for key, body in by_identity(bodies).items() for path, value in scalars(body)}


@pytest.mark.parametrize(
    ("name", "count"), [("flux-example", 3), ("flux-multi-tenancy/main", 3), ("flux-home-ops", 78)]
)
def test_each_kustomization_has_the_objects_that_flux_builds(name, count, corpus, tmp_path):
    source = checkout(corpus, name, tmp_path)
    tree = read_tree(tmp_path, {"repo": str(source), "path": REPOSITORIES[name][1]}, offline=True)
    built = [
        each
        for each in tree.values()
        if each.render and (each.declaration or {}).get("kind") == "Kustomization"
    ]
    if name == "flux-example":  # As its ArtifactGenerator lays the files out.
        for folder in ("infrastructure", "apps"):
            shutil.copytree(source / folder, tmp_path / "artifact", dirs_exist_ok=True)
        source = tmp_path / "artifact"
    for found in built:
        wanted = flux_build(found.declaration, source, tmp_path)
        assert fields(all_rendered(found)) == fields(wanted), found.app.name
    assert len(built) == count
