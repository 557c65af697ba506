"""Values and variables that the cluster holds."""

import json
import time
from types import SimpleNamespace

import pytest

from gitsync.controller import load
from gitsync.model.events import Notice
from tests.apply.helpers import notices
from tests.apply.test_trust import ALL, grant
from tests.charts.helpers import commit_chart, data, failure, healthy, map_of, put
from tests.daemon.helpers import alerts, metric, status_when
from tests.support.manifests import config_map, secret
from tests.support.waiting import eventually

VALUES = map_of(all=".Values | toJson")


def source(kind, name, **more):
    return {"kind": kind, "name": name} | more


def test_later_sources_win_and_a_target_path_takes_its_text_whole(project):
    put(project, config_map("first", {"values.yaml": "\ufeffa: 1\r\nb: 1\r\nc: 1\r\ngone: null\r\n"}))
    put(project, secret("second", {"other": "b: 2", "password": "x,y={z}: 007"}))
    sources = [
        source("ConfigMap", "first"),
        source("Secret", "second", key="other"),
        source("Secret", "second", key="password", targetPath="auth.a\\.b"),
        source("Secret", "second", key="password", targetPath="users[1].password"),
        source("Secret", "second", key="absent", optional=True),
        source("ConfigMap", "absent", optional=True),
    ]
    users = [{"name": "one"}, {"name": "two"}]
    project.configure(helm={"valuesFrom": sources, "values": {"c": 3, "users": users}})
    commit_chart(project, VALUES, gone="default")
    healthy(project)
    users[1]["password"] = "x,y={z}: 007"
    assert json.loads(data(project)["all"]) == {
        "a": 1,
        "b": 2,
        "c": 3,
        "auth": {"a.b": "x,y={z}: 007"},
        "users": users,
    }
    project.assert_settled()


@pytest.mark.parametrize("verbs", [ALL, "get"])
def test_a_missing_object_is_waited_for_and_only_a_key_in_use_renders_again(project, verbs):
    grant(project, "deployer", ("", "configmaps", ALL), ("", "secrets", verbs))
    sources = [source("Secret", "login", key="password", targetPath="password")]
    project.configure(helm={"valuesFrom": sources}, serviceAccount="deployer", interval="1h")
    commit_chart(project, map_of(password=".Values.password"))
    with project.daemon() as daemon:
        status_when(project, sync="OutOfSync", saying=f"needs Secret {project.namespace}/login")
        put(project, secret("login", {"other": "1"}))
        status_when(project, sync="OutOfSync", saying="the key password of Secret")
        for other, password in (("1", "first-secret"), ("2", "first-secret"), ("2", "second-secret")):
            put(project, secret("login", {"other": other, "password": password}))
            eventually(lambda password=password: data(project) == {"password": password})
        assert (metric(daemon, "render_duration_seconds_count"), alerts(daemon)) == (2, [])
        assert "-secret" not in daemon.err + json.dumps(project.get("ConfigMap", "gitsync-app-app"))


def test_a_command_waits_for_a_missing_object_until_its_timeout(project, monkeypatch):
    def pass_the_timeout(event):
        if isinstance(event, Notice) and event.message.startswith("waiting"):
            monkeypatch.setattr(load, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))

    project.configure(substituteFrom=[source("ConfigMap", "settings")])
    project.commit(config_map("out", {"region": "${REGION}"}))
    result = project.command("sync", "--timeout", "0.001s")
    assert result.code == 1 and "settings does not exist" in result.err

    result = project.sync(timeout=60, listener=pass_the_timeout)
    assert any(each.startswith("waiting") for each in notices(project))
    assert result.outcome == "failed" and "settings does not exist" in result.message


def test_an_optional_object_that_may_not_be_read_is_an_error(project):
    grant(project, "deployer", ("", "configmaps", ALL))
    project.configure(substituteFrom=[source("Secret", "login", optional=True)], serviceAccount="deployer")
    project.commit(config_map("out"))
    assert "cannot read Secret" in failure(project)


@pytest.mark.parametrize("kustomized", [False, True])
def test_variables_come_from_the_cluster_and_a_secrets_are_masked(project, kustomized):
    put(project, config_map("settings", {"REGION": "eu\n", "ZONE": "a", "no-variable": "x"}))
    put(project, secret("login", {"PIN": "zq"}))
    sources = [source("ConfigMap", "settings"), source("Secret", "login")]
    project.configure(substituteFrom=sources, substitute={"ZONE": "b"})
    project.commit(config_map("out", {"place": "${REGION}-${ZONE}", "url": "db://${PIN}@db"}))
    if kustomized:
        project.repo.commit({"app/kustomization.yaml": {"resources": ["objects.yaml"]}})
    with project.daemon():
        eventually(lambda: data(project) == {"place": "eu-b", "url": "db://zq@db"})
        status_when(project, sync="Synced", health="Healthy")
        put(project, config_map("settings", {"REGION": "us"}))
        eventually(lambda: data(project)["place"] == "us-b")
        status_when(project, sync="Synced", health="Healthy")
        assert "other values from the cluster" in project.command("rollback", "app").err
    put(project, secret("login", {"PIN": "qz"}))
    shown = project.command("diff").out
    assert "data.url" in shown and "//zq" not in shown and "//qz" not in shown
    assert "${REGION}-b" in project.command("render").out
    assert "--trust-ref" in project.command("diff", "--ref", "main").err
