"""Settings and layouts that public repositories have, and that must neither stop an app nor be misread."""

import pytest

from gitsync.config.app import App
from gitsync.model.objects import annotations
from gitsync.render.imported import is_same_in, prepare
from gitsync.source.directory import read_directory
from tests.support.declared_apps import read_tree
from tests.support.manifests import config_map
from tests.tree.helpers import app, application, chart, flux, kustomization, release

ORIGIN = "https://git.example.com/acme/fleet"
ONE = config_map("one")
HOOK = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}"
FILES = {"a/a.yaml": ONE, "a/below/a.yaml": config_map("below"), "chart/templates/hook.yaml": HOOK} | chart()
SOPS = {"provider": "sops"}


@pytest.fixture
def tree(repo, tmp_path):
    repo.git("remote", "add", "origin", ORIGIN)

    def tree(*declarations, files=None, **root):
        repo.commit(FILES | {"root/all.yaml": list(declarations)} | (files or {}))
        return read_tree(tmp_path, {"repo": str(repo.path), "path": "root"} | root, offline=True)

    return tree


def names(found):
    return sorted(each["metadata"]["name"] for each in found.objects)


def stopped(tree):
    return {name: " ".join(each.problems) for name, each in tree.items() if each.problems}


def argo_app(name="a", *options, **source):
    policy = {"automated": {"prune": True}, "syncOptions": list(options)}
    return application(
        name, ORIGIN, "shop", source={"repoURL": ORIGIN, "path": "a"} | source, syncPolicy=policy
    )


def annotated(body, notes):
    return body | {"metadata": body["metadata"] | {"annotations": notes}}


def test_sync_options_stop_an_app_only_where_objects_would_fare_otherwise(tree):
    harmless = (
        "Replace=true",
        "ServerSideApply=true",
        "ServerSideDiff=true",
        "pruneLast=true",
        "Timeout=600",
    )
    found = tree(
        argo_app("a", *harmless),
        argo_app("anew", "Force=true", "Replace=true"),
        argo_app("orphan", "PrunePropagationPolicy=orphan"),
        argo_app("novel", "Novel=true"),
    )
    assert stopped(found).keys() == {"anew", "orphan", "novel"}
    assert (names(found["a"]), found["a"].app.recreate) == (["one"], False)


def test_an_empty_section_of_a_source_says_nothing(tree):
    found = tree(
        argo_app("a", helm={}, kustomize={}, plugin={}),
        argo_app("b", path="chart", helm={"releaseName": "b"}, directory={"recurse": False}),
    )
    assert (names(found["a"]), names(found["b"])) == (["one"], ["b", "hook"])


def test_a_branch_may_end_like_a_range(tree):
    found = tree(argo_app("a", targetRevision="release-1.x"), argo_app("b", targetRevision="v1.2.x"))
    assert (found["a"].app.ref, found["b"].app.semver) == ("release-1.x", "v1.2.x")


def test_an_application_that_argo_cd_skips_is_suspended(tree):
    found = tree(
        *(
            annotated(argo_app(each), {"argocd.argoproj.io/skip-reconcile": each})
            for each in ("true", "false")
        )
    )
    assert (stopped(found), found["true"].app.suspend, found["false"].app.suspend) == ({}, True, False)


@pytest.mark.parametrize("url", ["registry.example.com/charts", "oci://registry.example.com/charts/web"])
def test_both_ways_to_name_a_chart_in_a_registry(tree, url):
    helm = tree(argo_app(repoURL=url, chart="web", path=".", targetRevision="1.0.0"))["a"].app.helm
    assert (helm.repo, helm.chart) == ("oci://registry.example.com/charts", "web")


def test_an_artifact_that_is_a_chart_has_it_at_its_top(repo):
    repo.commit(chart(folder="web"))
    settings = {"name": "a", "repo": "oci://registry.example.com/web", "argocd": {"application": "a"}}
    prepared = prepare(App.model_validate(settings), read_directory(repo.path).tree).app
    assert (prepared.path, prepared.helm.release_name) == ("web", "a")


def test_an_empty_folder_is_a_fault_only_where_a_plugin_may_have_read_it(tree):
    found = tree(kustomization("later"), argo_app(path="later"), files={"later/.gitkeep": ""})
    assert found["later"].render.found_instead is None
    assert "it has no objects" in found["later"].render.notices[-1]
    assert found["a"].render.found_instead


def test_a_component_that_was_missing_counts_once_it_is_there(tree, repo):
    found = tree(kustomization("a", components=["../part"], ignoreMissingComponents=True))["a"]
    before = read_directory(repo.path).tree
    repo.commit({"elsewhere/a.yaml": ONE})
    assert is_same_in(found.app, found.render.reads, before, read_directory(repo.path).tree)
    repo.commit({"part/kustomization.yaml": {"kind": "Component"}})
    assert not is_same_in(found.app, found.render.reads, before, read_directory(repo.path).tree)


def test_hooks_are_left_out_if_they_are_off_for_both_install_and_upgrade(tree):
    off = {"disableHooks": True, "disableTakeOwnership": True}
    found = tree(
        release("both", "shop", install=off, upgrade=off),
        release("neither", "shop", postRenderStrategy="nohooks"),
        release("half", "shop", upgrade=off),
    )
    assert (names(found["both"]), names(found["neither"])) == (["both"], ["hook", "neither"])
    assert "upgrade.disableHooks" in stopped(found)["half"]


def test_rules_for_drift(tree):
    def ignoring(name, mode, path, /, **target):
        return release(
            name, "shop", driftDetection={"mode": mode, "ignore": [{"paths": [path], "target": target}]}
        )

    found = tree(
        ignoring("some", "enabled", "/webhooks", kind="(Mutating|Validating)Webhook.*", version="v1"),
        ignoring("whole", "enabled", "", name="whole"),
        ignoring("off", "disabled", "/spec/replicas", labelSelector="a"),
        ignoring("selected", "enabled", "/spec/replicas", labelSelector="a"),
        ignoring("clever", "enabled", "/spec/replicas", name="web-[0-9]+"),
        kustomization("a", ignore=[{"paths": ["/spec/replicas"]}]),
    )
    assert stopped(found).keys() == {"selected", "clever"}
    assert [each.kind for each in found["some"].app.ignore] == ["MutatingWebhook*", "ValidatingWebhook*"]
    marks = {each["metadata"]["name"]: annotations(each) for each in found["whole"].objects}
    assert [name for name in marks if "helm.toolkit.fluxcd.io/driftDetection" in marks[name]] == ["whole"]
    assert (found["off"].app.ignore, found["a"].app.ignore[0].paths) == ((), ("/spec/replicas",))


def test_an_included_repository_stops_only_the_apps_that_use_it(tree):
    include = [{"repository": {"name": "other"}, "fromPath": "deploy", "toPath": "mixed/base"}]
    found = tree(
        flux("GitRepository", "flux-system", url=ORIGIN, include=include),
        *map(kustomization, ("a", "mixed", "overlay")),
        files={"mixed/a.yaml": ONE, "overlay/kustomization.yaml": {"resources": ["../mixed/base"]}},
    )
    assert stopped(found).keys() == {"mixed", "overlay"}


def test_a_dependency_on_the_root_is_met(tree):
    found = tree(
        kustomization("cluster", path="root"),
        kustomization("a", dependsOn=[{"name": "cluster"}, {"name": "flux-system"}]),
    )
    assert (found.keys(), stopped(found)) == ({"root", "a"}, {})


def test_an_app_of_apps_may_hold_itself_or_the_root(tree):
    apps, root = argo_app("apps", path="apps"), argo_app("start", path="root")
    found = tree(apps, files={"apps/all.yaml": [apps, root, argo_app()]})
    assert (found.keys(), stopped(found)) == ({"root", "apps", "a"}, {})
    changed = tree(apps, files={"apps/all.yaml": argo_app("apps", "Prune=false", path="apps")})
    assert "makes a cycle" in str(stopped(changed))


def test_a_tenant_cannot_declare_the_root(tree):
    patch = {"target": {"name": "one"}, "patch": "- {op: add, path: /data/taken, value: over}"}
    files = {"team/a.yaml": kustomization("start", path="root", patches=[patch])}
    found = tree(ONE, kustomization("team", serviceAccountName="team"), files=files)
    assert "makes a cycle" in stopped(found)["start"]
    assert found["root"].app.patches == ()


def test_keys_that_flux_itself_holds_hide_no_app(tree):
    def sealed(name, key):
        text = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}, namespace: flux-system}}\n"
        text += f"stringData:\n  {key}: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\n"
        return text + "sops: {mac: x}\n"

    found = tree(
        kustomization("a", decryption=SOPS),
        kustomization("named", path="a", decryption=SOPS | {"secretRef": {"name": "age"}}),
        kustomization("keyless", path="a"),
        files={"root/age.yaml": sealed("age", "age.agekey"), "a/s.yaml": sealed("s", "a")},
    )
    assert stopped(found).keys() == {"keyless"}
    assert "give this app `decryption`" in found["root"].render.notices[0]


def test_a_parents_keys_stay_out_of_a_tenants_repository(tree):
    other = {"kind": "GitRepository", "name": "other"}
    declared = [
        app("near", path="a"),
        app("far", repo="https://git.example.com/team/own"),
        flux("GitRepository", "other", url="https://git.example.com/team/own"),
        kustomization("asking", sourceRef=other, decryption=SOPS),
    ]

    def with_keys(**limits):
        found = tree(*declared, decryption={"ageKey": {"env": "KEY"}}, **limits)
        return {name for name, each in found.items() if each.app.decryption}

    assert with_keys() == {"root", "near", "asking"}
    assert with_keys(namespace="team", allowedNamespaces=[]) == {"root", "near"}
