"""A tree under a daemon."""

import httpx

from tests.daemon.helpers import (
    complaints,
    edit,
    healthy_at,
    let_it_poll,
    logged,
    metric,
    settings,
    status_when,
    tip_reaches,
    value,
)
from tests.support.manifests import deployment, secret
from tests.support.slack import Slack
from tests.support.waiting import eventually
from tests.tree.helpers import (
    app,
    application,
    argo,
    chart,
    flux,
    gone,
    kustomization,
    release,
    waited,
    with_root,
)


def test_adding_changing_renaming_and_removing_a_child_are_commits(project):
    home, repo = project.namespace, with_root(project).repo
    first = repo.commit(
        chart()
        | {"root/a.yaml": kustomization("team"), "team/a.yaml": release("web", home, values={"text": "one"})}
    )
    with project.daemon() as daemon:
        waited(project, "root", first)
        assert value(project, "web") == "one"
        added = [release("web", home, values={"text": "two"}), app("shop")]
        waited(project, "root", repo.commit({"team/a.yaml": added, "shop/a.yaml": settings("one")}))
        assert (value(project, "web"), value(project)) == ("two", "one")

        renders = metric(daemon, "render_duration_seconds_count")
        waited(project, "root", repo.commit({"shop/a.yaml": settings("two")}))
        assert (value(project), metric(daemon, "render_duration_seconds_count")) == ("two", renders + 1)

        uid = project.uid("ConfigMap", "settings")
        moved = {
            "team/a.yaml": added[0],
            "root/b.yaml": app("store"),
            "shop": None,
            "store/a.yaml": settings("two"),
        }
        waited(project, "root", repo.commit(moved))
        gone(project, "shop")
        assert project.uid("ConfigMap", "settings") == uid

        repo.commit({"root/a.yaml": None})
        status_when(project, "web", sync="Held", saying="no longer declares")
        gone(project, "team")
        assert (project.command("status", "web").code, value(project, "web")) == (1, "two")
        assert project.command("approve", "web").code == 0
        gone(project, "web")
        assert value(project, "web") is None
        assert [each["kind"] for each in logged(daemon, event="Alert") if each["kind"] != "healthy"] == [
            "held"
        ]
        assert complaints(daemon) == []


def test_a_parent_that_fails_removes_none_and_is_green_for_none_also_after_a_restart(project):
    repo = with_root(project).repo
    good = repo.commit({"root/a.yaml": app("a"), "a/a.yaml": settings("one")})
    with project.daemon():
        waited(project, "root", good)
        bad = repo.commit({"root/a.yaml": "{", "a/a.yaml": settings("two")})
        status_when(project, "a", sync="OutOfSync", saying="app root, which does not render")
        assert project.command("wait", "a", "--revision", bad, "--timeout", "1s").code == 1
    edit(project, "by hand")
    with project.daemon():
        eventually(lambda: value(project) == "one")
        assert project.record("a").status.hold is None
        waited(project, "root", repo.commit({"root/a.yaml": app("a")}))
        assert value(project) == "two"


def test_a_restart_writes_nothing(project):
    home = project.namespace
    declared = [
        kustomization("team"),
        flux("HelmChart", "web", home, **release("web", home)["spec"]["chart"]["spec"]),
    ]
    web = flux(
        "HelmRelease", "web", home, chartRef={"kind": "HelmChart", "name": "web"}, values={"text": "one"}
    )
    revision = with_root(project).repo.commit(chart() | {"root/a.yaml": declared, "team/a.yaml": web})
    with project.daemon():
        waited(project, "root", revision)
        tip_reaches(project, revision)  # It is written after the apps' records.
    mark = project.cluster.mark()
    with project.daemon() as daemon:
        eventually(lambda: metric(daemon, "render_duration_seconds_count") >= 3)
        let_it_poll(daemon, 4)
    writes = [
        each.name
        for each in project.cluster.requests_since(mark)
        if each.resource == "configmaps" and each.verb in ("patch", "update", "create", "delete")
    ]
    assert writes == []


def test_a_suspended_parent_keeps_its_childs_declaration_but_not_its_files(project):
    repo = with_root(project).repo
    declared = [app("a", substitute={"TEXT": text}) for text in ("one", "two")]
    first = repo.commit({"root/a.yaml": declared[0], "a/a.yaml": settings("${TEXT}")})
    with project.daemon():
        waited(project, "root", first)
        project.command("suspend", "root")
        healthy_at(project, repo.commit({"a/a.yaml": settings("is ${TEXT}")}), "a")
        last = repo.commit({"root/a.yaml": declared[1]})
        status_when(project, "a", saying="app root has not applied")
        assert value(project) == "is one"
        project.command("resume", "root")
        waited(project, "root", last)
        assert value(project) == "is two"


def test_an_object_that_moves_to_a_new_grandchild_is_not_deleted(project):
    repo = with_root(project).repo
    first = repo.commit({"root/a.yaml": app("a"), "a/a.yaml": [settings("one", name) for name in "abcd"]})
    with project.daemon():
        waited(project, "root", first)
        uid = project.uid("ConfigMap", "d")
        files = {
            "root/b.yaml": kustomization("b"),
            "b/a.yaml": kustomization("c"),
            "c/a.yaml": kustomization("d"),
        }
        waited(
            project,
            "root",
            repo.commit(
                files
                | {"a/a.yaml": [settings("one", name) for name in "abc"], "d/a.yaml": settings("one", "d")}
            ),
        )
        assert project.uid("ConfigMap", "d") == uid


def test_a_set_follows_its_folders_and_one_that_fails_removes_nothing(project):
    repo = with_root(project).repo
    spec = application("{{path}}", repo.url, project.namespace)["spec"]
    folders = {"git": {"repoURL": repo.url, "directories": [{"path": "apps/*"}]}}
    template = {"metadata": {"name": "{{path.basename}}"}, "spec": spec}
    first = repo.commit(
        {
            "root/a.yaml": argo("ApplicationSet", "all", generators=[folders], template=template),
            "apps/a/a.yaml": settings("a", "a"),
        }
    )
    with project.daemon():
        waited(project, "root", first)
        waited(project, "root", repo.commit({"apps/b/a.yaml": settings("b", "b")}))
        assert value(project, "b") == "b"
        repo.commit(
            {"root/a.yaml": argo("ApplicationSet", "all", generators=[{"plugin": {}}], template=template)}
        )
        status_when(project, "all", sync="Failed", saying="root/a.yaml")
        assert status_when(project, "a", saying="is not known").hold is None


def test_manual_sync_and_suspend_in_git(project):
    repo, home = with_root(project).repo, project.namespace
    declared = [application("a", repo.url, home, syncPolicy={}), kustomization("b", suspend=True)]
    repo.commit({"root/a.yaml": declared, "a/a.yaml": settings("one", "a"), "b/a.yaml": settings("one", "b")})
    with project.daemon():
        status_when(project, "a", saying="only when asked")
        status_when(project, "b", saying="suspend")
        assert (value(project, "a"), value(project, "b")) == (None, None)
        project.command("trigger", "a")
        status_when(project, "a", sync="Synced")
        repo.commit({"a/a.yaml": settings("two", "a"), "root/a.yaml": [declared[0], kustomization("b")]})
        status_when(project, "b", sync="Synced")
        status_when(project, "a", saying="only when asked")
        assert (value(project, "a"), value(project, "b")) == ("one", "one")


def test_values_and_secrets_that_an_operator_makes_later_are_waited_for(project):
    repo, home = with_root(project).repo, project.namespace
    team = kustomization("team", home, postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]})
    locked = kustomization("locked", home, decryption={"provider": "sops", "secretRef": {"name": "age"}})
    files = {"team/a.yaml": release("web", home, values={"text": "${key}"}), "locked/a.yaml": settings("one")}
    revision = repo.commit(chart() | files | {"root/a.yaml": [team, locked]})
    with project.daemon() as daemon:
        status_when(project, "team", saying="vars")
        status_when(project, "locked", saying=f"Secret {home}/age")
        project.cluster.apply(settings("one", "vars") | {"metadata": {"name": "vars", "namespace": home}})
        project.cluster.apply(secret("age", {"age.agekey": "unused"}, namespace=home))
        waited(project, "root", revision)
        edit(project, "two", "vars")
        eventually(lambda: value(project, "web") == "two")
        assert logged(daemon, event="Alert", kind="failed") == []


def test_fluxs_alerts_and_receivers_work(project):
    repo, home = with_root(project, interval="1h").repo, project.namespace
    with Slack() as slack:
        project.cluster.apply(secret("hooks", {"address": slack.url, "token": "hook-token"}, namespace=home))
        sources = [{"kind": "Kustomization", "name": "*"}]
        declared = [
            flux("Provider", "chat", home, type="slack", secretRef={"name": "hooks"}),
            flux(
                "Alert",
                "chat",
                home,
                providerRef={"name": "chat"},
                eventSeverity="error",
                eventSources=sources,
            ),
            flux("Receiver", "push", home, type="gitlab", secretRef={"name": "hooks"}),
            kustomization("shop", home),
        ]
        revision = repo.commit({"root/a.yaml": declared, "shop/a.yaml": settings("one")})
        with project.daemon() as daemon:
            waited(project, "root", revision)
            repo.commit({"shop/a.yaml": "{"})
            headers = {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": "hook-token"}
            push = {"ref": "refs/heads/main", "project": {"git_http_url": repo.url}}
            answer = httpx.post(f"{daemon.url}/hook/0123", json=push, headers=headers, timeout=60)
            assert answer.status_code == 202
            eventually(lambda: slack.texts)
            assert "Failed: shop" in slack.texts[0] and "in root" in slack.texts[0]
            assert slack.url not in daemon.err


def test_beside_flux_it_only_reports_until_an_app_is_handed_over_and_it_can_be_handed_back(project):
    repo, home, cluster = with_root(project).repo, project.namespace, project.cluster

    def as_flux(body, name):
        labels = {
            "kustomize.toolkit.fluxcd.io/name": name,
            "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
        }
        cluster.apply(
            body | {"metadata": body["metadata"] | {"namespace": home, "labels": labels}},
            "kustomize-controller",
        )

    def pods():
        return {each["metadata"]["uid"] for each in cluster.list("Pod", home)}

    as_flux(deployment("web"), "a")
    as_flux(settings("one"), "b")
    files = {
        "a/a.yaml": [deployment("web"), settings("new", "new")],
        "b/a.yaml": [settings("one"), kustomization("c")],
        "c/a.yaml": settings("c", "c"),
    }
    repo.commit(files | {"root/a.yaml": [kustomization("a", dependsOn=[{"name": "b"}]), kustomization("b")]})
    before, mark = eventually(pods), cluster.mark()
    refused, previewed = project.command("sync"), project.command("diff")
    assert (refused.code, "--adopt" in refused.err, previewed.code, "new" in previewed.out) == (
        1,
        True,
        1,
        True,
    )
    with project.daemon() as daemon:
        for name in "abc":
            status_when(project, name, sync="OutOfSync", saying="still manages it")
        assert "new" in {each.object.name for each in project.record("a").status.waiting.changes}
        assert cluster.writes_since(mark) == []

        assert project.command("adopt", "a").code == 0
        status_when(project, "a", sync="Synced", health="Healthy")
        assert (pods(), value(project, "new"), value(project, "c")) == (before, "new", None)

        assert project.command("adopt", "a", "--back").code == 0
        status_when(project, "a", saying="handed back")
        mark = cluster.mark()
        as_flux(settings("by Flux", "new"), "a")
        eventually(lambda: project.record("a").status.pending)
        assert [each for each in cluster.writes_since(mark) if each.user_agent.startswith("gitsync/")] == []

        assert project.command("adopt", "root").code == 0
        waited(project, "root", repo.git("rev-parse", "HEAD"))
        assert (pods(), value(project, "c")) == (before, "c")
        assert logged(daemon, event="Alert", kind="failed") == []
