"""`gitsync tree`: what is declared, what stops it, and that a child can do no more than its parent."""

import pytest

from gitsync.apps.tree import resolve
from gitsync.cli.survey import survey as survey_in_process
from gitsync.config.app import App
from gitsync.config.settings import Settings
from gitsync.engine.setup import Setup
from tests.support.cli import gitsync
from tests.support.manifests import config_map, namespace_object
from tests.support.repo import Repo
from tests.tree.helpers import app, application, argo, chart, flux, kustomization, release, stopped, survey

ONE = config_map("one")
ORIGIN = "https://git.example.com/acme/fleet"


async def problems(repo, **root):
    """As `stopped(survey(...))`, without the cost of a process."""
    settings = {"name": "root", "repo": str(repo.path), "path": "root", "children": True} | root
    entries = await survey_in_process(Setup(Settings(apps=(App.model_validate(settings),))), (), offline=True)
    return {each.name: " ".join(each.problems) for each in entries if each.problems}


def test_a_clone_is_read_from_its_root_folder_with_any_spelling_of_its_origin(repo):
    repo.git("remote", "add", "origin", "git@git.example.com:Acme/fleet.git")
    far = app("far", repo=ORIGIN, ref="other")
    files = {"team/apps.yaml": [release("web", "shop"), far], "shop/a.yaml": ONE} | chart()
    repo.commit(files | {"root/apps.yaml": [kustomization("team"), application("shop", ORIGIN, "shop")]})
    done = gitsync("tree", repo.path / "root", "--offline", "-o", "json")
    assert done.code == 0, done
    apps = {each["name"]: each for each in done.json["apps"]}
    assert {name: each["parent"] for name, each in apps.items()} == {
        "root": None,
        "team": "root",
        "shop": "root",
        "web": "team",
        "far": "team",
    }
    assert apps["web"]["declaredBy"] == {"kind": "HelmRelease", "namespace": "shop", "name": "web"}
    assert (apps["web"]["where"], apps["shop"]["notes"]) == ("team/apps.yaml:1", [])
    assert "is not fetched" in apps["far"]["notes"][0]
    assert (
        "\n    web  HelmRelease shop/web, team/apps.yaml:1\n"
        in gitsync("tree", repo.path / "root", "--offline").out
    )


def test_an_unknown_field_stops_that_child_alone_with_its_line(repo):
    text = "apiVersion: gitsync.dev/v1\nkind: App\nmetadata: {name: typo}\nspec:\n  path: a\n  namspace: x\n"
    declared = [
        kustomization("a"),
        kustomization("b", novel=True),
        kustomization("c", sourceRef={"kind": "GitRepository", "name": "x"}),
    ]
    repo.commit({"root/flux.yaml": declared, "root/own.yaml": text, "a/a.yaml": ONE})
    found = stopped(survey(repo))
    assert found.keys() == {"b", "c", "typo"}
    assert found["b"].startswith("root/flux.yaml:26: Kustomization flux-system/b: spec.novel: ")
    assert "nothing declares GitRepository flux-system/x" in found["c"]
    assert found["typo"].startswith(
        "root/own.yaml:6: App typo: spec.namspace: unknown key; did you mean namespace?"
    )


def test_without_children_an_app_is_an_error_and_flux_resources_are_objects(repo):
    repo.commit({"a/a.yaml": kustomization("x"), "b/a.yaml": app("x")})
    assert "kind: Kustomization" in gitsync("render", "--from", repo.path / "a").out
    refused = gitsync("render", "--from", repo.path / "b")
    assert (refused.code, "children: true" in refused.err) == (1, True)


CONFINED = {"namespace": "team", "allowedNamespaces": ["team-*"], "serviceAccount": "deployer"}


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        (app("a", namespace="other"), "other is outside the namespaces"),
        (app("a", allowedNamespaces=["*"]), "* is outside the namespaces"),
        (app("a", allowClusterScoped=True), "may not touch cluster-wide"),
        (app("a", serviceAccount="admin"), "its parent acts as deployer"),
        (app("a", namespace="team-b", serviceAccount="deployer"), "its parent acts as deployer"),
        (app("a", cluster={"context": "prod"}), "stays on its parent's cluster"),
        (app("a", decryption={"awsKms": {"keys": ["arn:aws:kms:eu:1:key/*"]}}), "its parent's keys"),
        (app("a", auth={"token": {"env": "HOME"}}), "no local file or environment variable"),
        (app("a", auth={"knownHosts": "/etc/passwd"}), "no local file"),
        (app("a", helm={"caFile": "/etc/passwd"}), "no local file"),
        (app("a", signedBy={"gpgKeyFiles": ["/etc/passwd"]}), "no local file"),
        (app("a", repo="file:///etc"), "no directory or file://"),
        (app("a", repo="/etc"), "no directory or file://"),
        (app("a", renderer={"command": ["id"], "trusted": True}), "would run a program"),
        (app("a", kustomize={"remoteBases": True}), "its parent has limits"),
        (app("a", declared={"parent": "x", "root": "x"}), "unknown key"),
        (app("a", path="../x"), "leads out of the repository"),
        (app("a", path="wide"), "cluster-wide"),
        (app("a", path="far"), "is not in this app's allowedNamespaces"),
        (kustomization("a", targetNamespace="other"), "other is outside the namespaces"),
        (kustomization("a", serviceAccountName="admin"), "its parent acts as deployer"),
        (kustomization("a", kubeConfig={"secretRef": {"name": "x"}}), "cannot bring a kubeconfig"),
        (application("a", "file:///etc", "team"), "no directory or file://"),
        (
            application(
                "a",
                ORIGIN,
                "team",
                source={"repoURL": "file:///etc", "chart": "x", "targetRevision": "1.0.0"},
            ),
            "must start with https://",
        ),
        (
            application(
                "a",
                ORIGIN,
                "team",
                sources=[
                    {"repoURL": ORIGIN, "path": "a", "helm": {"valueFiles": ["$v/passwd"]}},
                    {"repoURL": "/etc", "ref": "v"},
                ],
                source=None,
            ),
            "no directory or file://",
        ),
        (
            argo("ApplicationSet", "a", generators=[{"git": {"repoURL": "/etc", "files": [{"path": "*"}]}}]),
            "no directory or file://",
        ),
        (kustomization("a", sourceRef={"kind": "GitRepository", "name": "local"}), "no directory or file://"),
        (kustomization("a", path="remote"), "is outside the repository"),
        (kustomization("a", components=["../../etc"], ignoreMissingComponents=True), "the repository"),
        (application("a", ORIGIN, "other"), "other is outside the namespaces"),
    ],
)
async def test_a_child_cannot_reach_beyond_its_parent(repo, declared, cause):
    files = {
        "a/a.yaml": ONE,
        "wide/a.yaml": namespace_object("x"),
        "remote/kustomization.yaml": {"resources": ["https://git.invalid/a/b?ref=v1"]},
        "root/source.yaml": flux("GitRepository", "local", url="file:///etc"),
        "far/a.yaml": config_map("x", namespace="other"),
    }
    repo.commit(
        files
        | {
            "root/apps.yaml": [
                declared,
                app("fine", path="a", namespace="team-b", serviceAccount="team/deployer"),
            ]
        }
    )
    found = await problems(repo, **CONFINED)
    assert found.keys() == {"a"}
    assert cause in found["a"]


async def test_limits_hold_at_any_depth(repo):
    repo.commit(
        {
            "root/a.yaml": app("a", namespace="team-a", allowedNamespaces=[]),
            "a/b.yaml": app("b"),
            "b/c.yaml": app("c", namespace="team"),
        }
    )
    assert "team is outside" in (await problems(repo, **CONFINED))["c"]


def test_a_child_with_limits_cannot_go_to_another_cluster_that_gitsync_knows(repo):
    repo.commit(
        {
            "root/a.yaml": application(
                "a", repo.url, "team", destination={"name": "eu", "namespace": "team"}
            ),
            "a/a.yaml": ONE,
        }
    )
    clusters = {"clusters": [{"name": "eu", "context": "eu"}]}
    assert stopped(survey(repo, settings=clusters)) == {}
    assert "another cluster than its parent's" in stopped(survey(repo, settings=clusters, **CONFINED))["a"]
    assert "knows no cluster eu" in stopped(survey(repo))["a"]


async def test_a_tenant_feeds_no_source_to_the_administrators_apps(repo):
    source = flux("GitRepository", "shared", url=ORIGIN)
    user = kustomization("user", sourceRef={"kind": "GitRepository", "name": "shared"})
    repo.commit(
        {"root/a.yaml": [kustomization("tenant", serviceAccountName="tenant"), user], "tenant/a.yaml": source}
    )
    assert "nothing declares GitRepository flux-system/shared" in (await problems(repo))["user"]
    repo.commit({"root/a.yaml": [kustomization("tenant"), user]})
    assert await problems(repo) == {}


async def test_a_project_binds_what_its_apps_declare_unless_they_may_write_applications(repo):
    repo.git("remote", "add", "origin", ORIGIN)

    def commit(*namespaces):
        project = argo(
            "AppProject",
            "team",
            sourceRepos=["*"],
            destinations=[{"server": "*", "namespace": each} for each in namespaces],
        )
        files = {"team/a.yaml": application("wide", ORIGIN, "kube-system"), "wide/a.yaml": ONE}
        repo.commit(files | {"root/a.yaml": [project, application("team", ORIGIN, "team", project="team")]})

    commit("team")
    assert "kube-system is outside" in (await problems(repo))["wide"]
    commit("team", "argocd")
    assert await problems(repo) == {}


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"namespaceResourceBlacklist": [{"group": "", "kind": "ConfigMap"}]}, "deniedObjects"),
        ({"namespaceResourceWhitelist": [{"group": "apps", "kind": "*"}]}, "allowedObjects"),
        (
            {"clusterResourceWhitelist": [{"group": "rbac.authorization.k8s.io", "kind": "*"}]},
            "allowedObjects",
        ),
        ({"clusterResourceWhitelist": []}, "cluster-wide"),
        ({"destinations": [{"server": "*", "namespace": "!team"}]}, "do not permit"),
        ({"sourceRepos": ["https://other.example.com/*"]}, "do not permit"),
    ],
)
async def test_a_projects_limits_hold(repo, limits, cause):
    repo.git("remote", "add", "origin", ORIGIN)
    every = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    every["clusterResourceWhitelist"] = [{"group": "*", "kind": "*"}]
    for spec in (every, every | limits):
        declared = [argo("AppProject", "team", **spec), application("a", ORIGIN, "team", project="team")]
        repo.commit({"root/a.yaml": declared, "a/a.yaml": [ONE, namespace_object("team")]})
        found = await problems(repo)
        assert found == {} if spec is every else cause in found["a"]


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        ({"root/a.yaml": app("a", path="root")}, "a", "makes a cycle"),
        ({"root/a.yaml": kustomization("a"), "a/b.yaml": kustomization("b", path="a")}, "b", "makes a cycle"),
        (
            {"root/a.yaml": [app("a", dependsOn=["b"]), app("b", dependsOn=["a"])]},
            None,
            "wait for each other",
        ),
        ({"root/a.yaml": app("a", dependsOn=["b"]), "a/b.yaml": app("b")}, "a", "a -> b -> a"),
        ({"root/a.yaml": app("a", dependsOn=["x"])}, "a", "nothing declares x"),
        ({"root/a.yaml": [app("a"), app("b")], "a/b.yaml": app("b")}, None, "app root declares it too"),
        ({"root/a.yaml": app("root", path="a")}, None, "another app has this name"),
        ({"root/a.yaml": app("a.b", path="a")}, None, "not a valid app name"),
    ],
)
async def test_what_cannot_be_a_tree_is_refused(repo, files, name, cause):
    repo.commit({"a/a.yaml": ONE, "b/a.yaml": config_map("b")} | files)
    ((found, text),) = (await problems(repo)).items()
    assert cause in text
    assert name in (None, found)


async def test_a_tree_has_a_depth_and_a_size(repo, monkeypatch):
    repo.commit({f"{'root' if n == 0 else f'd{n}'}/a.yaml": app(f"d{n + 1}") for n in range(30)})
    assert "may be 16 deep" in (await problems(repo))["d17"]
    monkeypatch.setattr(resolve, "MAX_APPS", 5)
    repo.commit({"root/a.yaml": [app(f"w{n}", path="leaf") for n in range(50)], "leaf/a.yaml": ONE})
    assert (await problems(repo)).keys() == {"w5"}


def test_a_pattern_makes_a_confined_app_of_each_folder(repo):
    files = {"teams/red/a.yaml": ONE, "teams/blue/a.yaml": config_map("x", namespace="red")}
    repo.commit(files | {"root/a.yaml": app("team-{dir}", path="teams/*", namespace="{dir}")})
    apps = survey(repo)
    assert (apps.keys(), stopped(apps).keys()) == ({"root", "team-red", "team-blue"}, {"team-blue"})


def test_fluxs_bootstrap_is_the_root_itself_and_its_controllers_are_left_out(repo):
    labels = {"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/instance": "flux-system"}
    account = {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": "helm-controller", "labels": labels},
    }
    source = flux(
        "GitRepository", "flux-system", url=repo.url, ref={"branch": "trunk"}, secretRef={"name": "key"}
    )
    own = kustomization("flux-system", path="./root", postBuild={"substitute": {"WHERE": "a"}})
    repo.commit(
        {
            "root/flux-system/all.yaml": [account, source, own],
            "root/a.yaml": kustomization("a", path="${WHERE}"),
            "a/a.yaml": ONE,
        }
    )
    apps = survey(repo)
    assert (apps.keys(), stopped(apps), apps["a"]["notes"]) == ({"root", "a"}, {}, [])
    assert sum("controllers are not installed" in note for note in apps["root"]["notes"]) == 1


def test_what_only_a_cluster_holds_is_a_note(repo):
    filled = kustomization("a", postBuild={"substituteFrom": [{"kind": "Secret", "name": "settings"}]})
    filled["spec"]["decryption"] = {"provider": "sops", "secretRef": {"name": "age"}}
    sealed = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
    sealed += "data:\n  a: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\nsops: {mac: x}\n"
    repo.commit(
        {"root/a.yaml": filled, "a/s.yaml": sealed, "a/web.yaml": release("web", "${NAMESPACE}")} | chart()
    )
    apps = survey(repo)
    assert stopped(apps) == {}
    assert "stays encrypted" in " ".join(apps["a"]["notes"])
    assert "only the cluster can fill in" in apps["web"]["notes"][-1]


def test_another_source_is_read_unless_offline_and_a_published_chart_never(repo, tmp_path):
    other = Repo(tmp_path / "other")
    charts = flux("HelmRepository", "charts", "shop", url="https://charts.invalid")
    web = release(
        "web",
        "shop",
        chart={"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}},
    )
    other.commit({"far/a.yaml": [charts, web]})
    repo.commit({"root/a.yaml": app("far", repo=ORIGIN)})
    done = gitsync(
        "tree", "--from", repo.url, "--path", "root", "--mirror", f"{ORIGIN}={other.url}", "-o", "json"
    )
    assert (done.code, [each["name"] for each in done.json["apps"]]) == (0, ["root", "far", "web"]), done
