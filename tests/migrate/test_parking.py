"""A field is carried over, known to be harmless, or parks the app."""

import pytest

from gitsync.model.fields import format_path, with_field
from tests.migrate.test_argocd import REPO, application, application_set, places, resource


def flux_resource(kind, name, **spec):
    metadata = {"name": name, "namespace": "flux-system"}
    return {"apiVersion": "any.toolkit.fluxcd.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


FROM_GIT = {"kind": "GitRepository", "name": "git"}
GIT = flux_resource(
    "GitRepository",
    "git",
    url=REPO,
    ref={"branch": "main"},
    secretRef={"name": "login"},
    sparseCheckout=["shop"],
)
BASE = flux_resource("Kustomization", "base", sourceRef=FROM_GIT, path="shop/base")
SHOP = flux_resource(
    "Kustomization",
    "shop",
    sourceRef=FROM_GIT,
    path="./shop",
    dependsOn=[{"name": "base"}],
    healthChecks=[{"kind": "Deployment", "name": "web"}],
    patches=[{"patch": "[]", "target": {"kind": "Deployment"}}],
    decryption={"provider": "sops", "secretRef": {"name": "age"}},
)
RELEASE = flux_resource(
    "HelmRelease",
    "web",
    chart={"spec": {"chart": "shop/web", "sourceRef": FROM_GIT}},
    install={"remediation": {"retries": 3}, "disableHooks": False},
    upgrade={"strategy": {"name": "RetryOnFailure"}, "remediation": {}},
    test={"enable": True, "filters": [{"name": "a"}]},
    rollback={"recreate": True},
    uninstall={"keepHistory": True},
    driftDetection={"mode": "warn"},
)
APPLICATION = application(
    project="team",
    info=[{"name": "url", "value": "https://example.com"}],
    source={"directory": {"recurse": True, "jsonnet": {}}},
    syncPolicy={"automated": {"allowEmpty": True}, "retry": {"limit": 2, "backoff": {"factor": 2}}},
)
PROJECT = resource(
    "AppProject",
    "team",
    {
        "sourceRepos": ["https://git.example.com/acme/*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "roles": [{"name": "ci", "policies": ["p"]}],
        "orphanedResources": {"warn": True},
        "clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}],
    },
)
SET = application_set(
    {"git": {"repoURL": REPO, "directories": [{"path": "a"}], "requeueAfterSeconds": 9}}, "a"
)
SET["spec"]["syncPolicy"] = {"preserveResourcesOnDeletion": True}
INPUTS = {"flux": [GIT, BASE, SHOP, RELEASE], "argocd": [APPLICATION, PROJECT, SET]}


def import_changed(imported, body, path, value):
    tool = "flux" if body in INPUTS["flux"] else "argocd"
    return imported(tool, *(with_field(each, path, value) if each is body else each for each in INPUTS[tool]))


@pytest.mark.parametrize("tool", INPUTS)
def test_harmless_fields_stop_nothing(imported, tool):
    result = imported(tool, *INPUTS[tool])
    assert not result.parked(), result.notes


@pytest.mark.parametrize(
    "body", [GIT, SHOP, RELEASE, APPLICATION, PROJECT, SET], ids=lambda body: body["kind"]
)
def test_an_unknown_key_parks_the_app_wherever_it_stands(imported, body):
    for path, value in [((), body), *places(body["spec"], ("spec",))]:
        if isinstance(value, dict) and path[-1:] != ("metadata",):
            assert import_changed(imported, body, (*path, "novel"), False).parked(), format_path(path)


@pytest.mark.parametrize(
    ("body", "path", "value", "named"),
    [
        (RELEASE, "spec upgrade crds", "Merge", "upgrade.crds"),
        (RELEASE, "spec upgrade preserveValues", True, "preserveValues"),
        (RELEASE, "spec values", {"host": "web.${DOMAIN}"}, "a parent may fill in"),
        (BASE, "spec patches", [{"patch": "[]", "target": {"kind": "HelmRelease"}}], "base may patch it"),
        (SHOP, "spec dependsOn", [{"name": "base", "readyExpr": "false"}], "readyExpr"),
        (SHOP, "metadata deletionTimestamp", "2026-01-01T00:00:00Z", "deletionTimestamp"),
        (GIT, "spec sparseCheckout", ["shop/base"], "hides a part"),
        (APPLICATION, "spec syncPolicy syncOptions", ["PrunePropagationPolicy=orphan"], "=orphan"),
        (APPLICATION, "metadata annotations argocd.argoproj.io/skip-reconcile", "true", "skip-reconcile"),
        (APPLICATION, "spec project", "absent", "not in the input"),
        (PROJECT, "spec signatureKeys", [{"keyID": "A"}], "signatureKeys"),
        (PROJECT, "spec sourceRepos", ["*", f"!{REPO}"], "do not permit"),
        (PROJECT, "spec destinations", [{"server": "*", "namespace": "other"}], "do not permit"),
        (SET, "spec syncPolicy applicationsSync", "create-only", "applicationsSync"),
        (SET, "spec ignoreApplicationDifferences", [{"jsonPointers": ["/spec"]}], "ignoreApplication"),
    ],
)
def test_what_may_change_the_objects_parks_the_app(imported, body, path, value, named):
    result = import_changed(imported, body, tuple(path.split()), value)
    assert result.parked()
    assert result.mentions(named), result.notes


def test_what_a_cluster_holds_is_past_its_parents(imported):
    release = with_field(RELEASE, ("spec", "values"), {"panel": "${datasource}"})
    assert not imported("flux", GIT, with_field(release, ("metadata", "uid"), "1")).parked()
