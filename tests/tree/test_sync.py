"""A tree through `sync` and `diff`."""

import base64

from gitsync.model.yamltext import dump_yaml
from tests.apply.test_leaks import Age
from tests.daemon.helpers import settings, value
from tests.render.helpers import FileServer
from tests.support.manifests import deployment, namespace_object, secret, widget, widget_definition
from tests.support.repo import Repo
from tests.tree.helpers import app, application, chart, flux, kustomization, release, with_root


def synced(project, *arguments):
    done = project.command("sync", *arguments)
    assert done.code == 0, done
    return done


def test_children_of_any_tool_at_any_depth_are_previewed_applied_and_left_alone(project):
    home, space, group = project.namespace, f"{project.namespace}-new", f"{project.namespace}.example.com"
    files = {
        "root/apps.yaml": [
            app("base"),
            kustomization("team", dependsOn=[], targetNamespace=space),
            namespace_object(space),
        ],
        "base/a.yaml": [widget_definition(group), app("users", dependsOn=["base"])],
        "users/a.yaml": widget(group, "w"),
        "team/a.yaml": [
            release("web", space, values={"text": "one"}),
            application("shop", project.repo.url, home),
        ],
        "shop/a.yaml": settings("shop", "shop"),
    }
    with_root(project).repo.commit(files | chart())
    mark, previewed = project.cluster.mark(), project.command("diff", "root", "-o", "json")
    assert (previewed.code, project.cluster.writes_since(mark)) == (1, []), previewed
    assert all(name in previewed.out for name in ('"Widget"', '"web"', '"shop"'))
    synced(project, "root")
    assert (value(project, "shop"), project.cluster.get("ConfigMap", "web", space)["data"]) == (
        "shop",
        {"key": "one"},
    )
    parents = {each["name"]: each["parent"] for each in project.command("status", "-o", "json").json["apps"]}
    assert parents == {
        "root": None,
        "base": "root",
        "users": "base",
        "team": "root",
        "web": "team",
        "shop": "team",
    }
    mark = project.cluster.mark()
    assert project.command("diff").code == 0
    synced(project)
    assert project.cluster.writes_since(mark) == []

    project.repo.git("checkout", "-b", "proposal")
    project.repo.commit({"team/a.yaml": [release("web", space, values={"text": "two"})], "shop/a.yaml": None})
    project.repo.git("checkout", "main")
    changes = project.command("diff", "--ref", "proposal").out
    assert "two" in changes and "no longer declares" in changes, changes


def test_a_child_that_leaves_is_held_and_one_that_is_renamed_or_moved_keeps_its_objects(project):
    with_root(project).repo.commit(
        {"root/a.yaml": [app("a"), app("b")], "a/a.yaml": settings("a", "a"), "b/a.yaml": settings("b", "b")}
    )
    synced(project)
    uids = [project.uid("ConfigMap", name) for name in "ab"]
    project.repo.commit({"root/a.yaml": app("mid"), "mid/a.yaml": [app("a"), app("new", path="b")]})
    synced(project)
    assert [project.uid("ConfigMap", name) for name in "ab"] == uids
    assert (project.record("a").status.lineage.parent, project.record("b")) == ("mid", None)

    project.repo.commit({"mid/a.yaml": "{"})
    assert project.command("sync", "--approve-prune").code == 1
    assert [project.uid("ConfigMap", name) for name in "ab"] == uids

    project.repo.commit({"mid/a.yaml": app("a")})
    held = project.command("sync")
    assert (held.code, "no longer declares" in held.err, value(project, "b")) == (1, True, "b"), held
    synced(project, "--approve-prune")
    assert (value(project, "a"), value(project, "b"), project.record("new")) == ("a", None, None)


def test_a_stopped_child_leaves_its_siblings_running_and_its_objects_standing(project):
    files = {f"{name}/a.yaml": settings("one", name) for name in "ab"}
    with_root(project).repo.commit(files | {"root/a.yaml": [kustomization("a"), kustomization("b")]})
    synced(project)
    files = {f"{name}/a.yaml": settings("two", name) for name in "ab"}
    project.repo.commit(files | {"root/a.yaml": [kustomization("a", novel=1), kustomization("b")]})
    failed = project.command("sync")
    assert (failed.code, "root/a.yaml:" in failed.err, value(project, "a"), value(project, "b")) == (
        1,
        True,
        "one",
        "two",
    )


def test_a_dependency_includes_the_releases_that_it_waits_for(project):
    template = dump_yaml(deployment("db", "crash"))
    files = chart() | {
        "chart/templates/a.yaml": template,
        "infra/a.yaml": release("db", project.namespace),
        "shop/a.yaml": settings("one"),
    }
    declared = [kustomization("infra", wait=True), kustomization("shop", dependsOn=[{"name": "infra"}])]
    with_root(project).repo.commit(files | {"root/a.yaml": declared})
    failed = project.command("sync", "--timeout", "3s")
    assert ("it depends on app db" in failed.err, value(project)) == (True, None), failed
    project.repo.commit({"root/a.yaml": [kustomization("infra"), declared[1]]})
    project.command("sync", "--timeout", "3s")
    assert value(project) == "one"


def test_waves_order_applications_and_one_that_syncs_by_hand_is_left_out(project):
    url, home = project.repo.url, project.namespace
    declared = [
        application("late", url, home, 1),
        application("early", url, home, -1),
        application("hand", url, home, syncPolicy={}),
    ]
    files = {
        "early/a.yaml": deployment("db", "slow"),
        "late/a.yaml": settings("one"),
        "hand/a.yaml": settings("one", "hand"),
    }
    with_root(project).repo.commit(files | {"root/a.yaml": declared})
    synced(project)
    early, late = (project.record(name).status.history[0] for name in ("early", "late"))
    assert early.finished <= late.finished and value(project, "hand") is None
    synced(project, "hand")
    assert value(project, "hand") == "one"


def test_a_child_acts_as_its_parents_account(project):
    project.cluster.kubeconfig_for(project.namespace, "nobody")
    with_root(project, serviceAccount="nobody").repo.commit(
        {"root/a.yaml": app("a"), "a/a.yaml": settings("one")}
    )
    failed = project.command("sync")
    assert (f"{project.namespace}:nobody" in failed.err, value(project)) == (True, None), failed


def test_a_confined_child_reads_no_secret_of_another_namespace(project):
    other, named = project.cluster.new_namespace(), {"kind": "Secret", "name": "theirs"}
    project.cluster.apply(
        secret("theirs", {"password": "canary", "values.yaml": "text: canary"}, namespace=other)
    )
    home = {"targetNamespace": project.namespace}
    declared = [
        kustomization("a", other, postBuild={"substituteFrom": [named]}, **home),
        kustomization("b", other, decryption={"provider": "sops", "secretRef": {"name": "theirs"}}, **home),
        release("c", other, valuesFrom=[named], **home),
    ]
    files = {"a/a.yaml": settings("${password}", "a"), "b/a.yaml": settings("one", "b")} | chart()
    with_root(project, allowedNamespaces=[]).repo.commit(files | {"root/a.yaml": declared})
    failed = project.command("sync")
    assert failed.code == 1 and "canary" not in str(failed)
    for name in "abc":
        assert "allowedNamespaces" in project.record(name).status.message, name
    assert [value(project, name) for name in ("a", "b", f"{project.namespace}-c")] == [None] * 3


def test_keys_and_variables_come_from_the_cluster_and_stay_out_of_output(project, tmp_path):
    age, home = Age(tmp_path / "age.key"), project.namespace
    project.cluster.apply(secret("age", {"my.agekey": age.identity}, namespace=home))
    team = kustomization(
        "team", home, targetNamespace=home, decryption={"provider": "sops", "secretRef": {"name": "age"}}
    )
    inner = kustomization("inner", home, postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]})
    files = {
        "team/vars.yaml": age.encrypt(secret("vars", {"PASSWORD": "canary-password"})),
        "team/inner.yaml": inner,
    }
    files["inner/web.yaml"] = release("web", home, values={"text": "is ${PASSWORD}"})
    with_root(project).repo.commit(files | chart() | {"root/a.yaml": team})
    said = [project.command("diff"), synced(project), project.command("status", "web")]
    assert value(project, "web") == "is canary-password"
    project.repo.commit(chart("now {{ .Values.text }}"))
    said.append(project.command("diff"))
    assert said[-1].code == 1
    state = [
        each
        for each in project.cluster.list("ConfigMap", home)
        if each["metadata"]["name"].startswith("gitsync-")
    ]
    assert "canary" not in str(said) + str(state)
    project.repo.git("branch", "proposal")
    assert "--trust-ref" in project.command("diff", "--ref", "proposal").err


def test_a_parents_credentials_go_only_to_its_host_and_a_sources_come_from_its_secret(
    project, tmp_path, monkeypatch
):
    def refuse_strangers(server):
        class Handler(server.RequestHandlerClass.func):
            def send_head(self):
                if self.headers.get("Authorization"):
                    return super().send_head()
                self.send_response(401)
                self.send_header("WWW-Authenticate", "Basic")
                return self.end_headers()

        server.RequestHandlerClass = lambda *given: Handler(*given, directory=server.folder)

    monkeypatch.setenv("ROOT_TOKEN", "root-token")
    (tmp_path / "nothing").mkdir()
    with FileServer(tmp_path / "nothing") as own, FileServer(tmp_path / "nothing") as other:
        for server in (own, other):
            refuse_strangers(server)
        project.cluster.apply(
            secret("login", {"username": "team", "password": "team-token"}, namespace=project.namespace)
        )
        source = flux(
            "GitRepository", "team", project.namespace, url=f"{other.url}/team", secretRef={"name": "login"}
        )
        team = kustomization("team", project.namespace, sourceRef={"kind": "GitRepository", "name": "team"})
        declared = [app("near", repo=f"{own.url}/near"), app("far", repo=f"{other.url}/far"), source, team]
        (fleet := Repo(tmp_path / "fleet")).commit({"root/a.yaml": declared})
        mirrors = {"mirrors": {f"{own.url}/fleet": fleet.url}}
        with_root(project, mirrors, repo=f"{own.url}/fleet", auth={"token": {"env": "ROOT_TOKEN"}})
        assert "-token" not in str(project.command("sync"))

    def logins(server):
        return {
            (path.split("/")[1], base64.b64decode(login[6:]).decode())
            for path, login in server.requests
            if login
        }

    assert (logins(own), logins(other)) == ({("near", "git:root-token")}, {("team", "team:team-token")})
