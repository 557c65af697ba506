"""Artifacts and ranges under a real daemon and the real commands."""

import json

import pytest

from tests.render.helpers import FileServer, encoded, run
from tests.resilience.helpers import QUICK, green_at, output, shows, soon, tag
from tests.support.manifests import deployment, job
from tests.support.registry import archive


def web(image):
    return {"web.yaml": deployment("web", image)}


def test_an_artifact_is_followed_repaired_and_rolled_back(project, publisher):
    address, commit = publisher.address("shop"), "c0ffee" + "1" * 34
    first = publisher.flux(address, "latest", web("1"))
    app = {"name": "app", "repo": address, "path": ".", "auth": publisher.auth}
    project.configure(app, **QUICK, rollbackOnFailure=True)
    with project.daemon():
        green_at(project, first)
        mark = project.cluster.mark()
        green_at(project, again := publisher.flux(address, "latest", web("1"), commit=commit))
        assert again != first and project.cluster.writes_since(mark) == []
        output(project, "wait", "app", "--revision", commit[:7])

        second = publisher.flux(address, "latest", web("2"))
        output(project, "wait", "app", "--revision", second)
        assert tag(project) == "2"
        # A deadline of its own, as a short timeout for the app could fail the good revisions too.
        crashing = deployment("web", "crash", progressDeadlineSeconds=1)
        publisher.flux(address, "latest", {"web.yaml": crashing})
        shows(project, pinnedRevision=second, health="Healthy")
    with project.daemon():
        output(project, "rollback", "app", "--to", first.removeprefix("sha256:")[:7])
        soon(lambda: tag(project) == "1")
        project.cluster.delete("Deployment", "web", project.namespace)
        assert soon(lambda: tag(project)) == "1"


class Versions:
    """Publishes and withdraws versions of the Deployment web, each with its version as the image's tag."""

    def __init__(self, kind, project, registry, server):
        self.kind, self.repo, self.registry, self.server = kind, project.repo, registry, server
        self.repo.commit({"README.md": "Hello"})

    def app(self, wanted):
        charts = {"index": self.server.url, "chart tags": self.registry.address.removesuffix("/shop")}
        if self.kind in charts:
            return {
                "name": "app",
                "path": ".",
                "helm": {"repo": charts[self.kind], "chart": "shop", "version": wanted},
            }
        source = {"repo": self.registry.address} if self.kind == "artifact" else {}
        return {"name": "app", "path": ".", "semver": wanted, **source}

    def publish(self, version):
        about = {"apiVersion": "v2", "name": "shop", "version": version}
        chart = archive({"shop/Chart.yaml": about, "shop/templates/web.yaml": web(version)["web.yaml"]})
        if self.kind == "git":
            self.repo.git("tag", "-am", "Release", version, self.repo.commit(web(version)))
        elif self.kind == "artifact":
            self.registry.push(version, archive(web(version)))
        elif self.kind == "chart tags":
            self.registry.push(version, ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart))
        else:
            (self.server.folder / f"shop-{version}.tgz").write_bytes(encoded(chart))
            run("helm", "repo", "index", self.server.folder)

    def withdraw(self, version):
        if self.kind == "git":
            self.repo.git("tag", "--delete", version)
        elif self.kind == "index":
            (self.server.folder / f"shop-{version}.tgz").unlink()
            run("helm", "repo", "index", self.server.folder)
        else:
            del self.registry.tags[version]


@pytest.fixture(params=["git", "artifact", "index", "chart tags"])
def versions(request, project, registry, tmp_path):
    (tmp_path / "served").mkdir()
    with FileServer(tmp_path / "served") as server:
        yield Versions(request.param, project, registry, server)


def runs(project, version):
    soon(lambda: tag(project) == version)
    shows(project, sync="Synced", health="Healthy")


def test_a_range_goes_up_by_itself_and_down_only_when_asked(project, versions):
    for version in ("1.0.0", "2.0.0"):
        versions.publish(version)
    project.configure(versions.app("1.x"), interval="1h")
    with project.daemon():
        runs(project, "1.0.0")
        versions.publish("1.1.0")
        output(project, "trigger", "app")
        runs(project, "1.1.0")
        project.configure(versions.app("1.x"), **QUICK)
        versions.publish("1.2.0")
        runs(project, "1.2.0")
        versions.withdraw("1.2.0")
        shows(project, sync="Failed", saying="no longer lists 1.2.0")

    mark = project.cluster.mark()
    assert "no longer lists 1.2.0" in project.command("diff").err
    with project.daemon():
        project.configure(versions.app("3.x"), **QUICK)
        shows(project, sync="Failed", saying="matches 3.x; the newest is 2.0.0")
        project.configure(versions.app("1.x"), **QUICK)
        shows(project, sync="Failed", saying="no longer lists 1.2.0")
        assert project.cluster.writes_since(mark) == []
        project.cluster.delete("Deployment", "web", project.namespace)
        assert soon(lambda: tag(project)) == "1.2.0"

        history = output(project, "history", "app").out
        assert all(version in history for version in ("1.0.0", "1.1.0", "1.2.0")), history
        versions.publish("1.3.0")
        runs(project, "1.3.0")
        output(project, "rollback", "app")
        soon(lambda: tag(project) == "1.2.0")
        project.configure(versions.app("~1.0"), **QUICK)
        output(project, "resume", "app")
        runs(project, "1.0.0")


def test_a_tag_that_changes_nothing_runs_no_hook_and_is_not_gone_below(project, registry):
    hook = job("migrate")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade"}
    files = web("1") | {"hook.yaml": hook}
    first = registry.push("1.0.0", archive(files))
    project.configure({"name": "app", "path": ".", "repo": registry.address, "semver": "1.x"}, **QUICK)
    with project.daemon():
        green_at(project, first)
        mark = project.cluster.mark()
        green_at(project, registry.push("1.2.0", archive(files | {"README.md": "New"})))
        registry.push("1.1.0", archive(web("2")))
        del registry.tags["1.2.0"]
        shows(project, sync="Failed", saying="no longer lists 1.2.0")
    assert project.command("sync").code == 1
    assert project.cluster.writes_since(mark) == []
    assert project.command("history", "app", "-o", "json").json[-1]["madeFrom"] == ""


def test_commands_resolve_a_range(project, versions):
    versions.publish("1.0.0")
    project.configure(versions.app("^1"))
    output(project, "sync")
    versions.publish("1.1.0")
    assert ":1.1.0" in output(project, "render").out
    assert ":1.1.0" in project.command("diff").out
    output(project, "sync")
    versions.withdraw("1.1.0")
    done = project.command("sync")
    assert (done.code, tag(project)) == (1, "1.1.0") and "no longer lists 1.1.0" in done.out + done.err
    assert "1.1.0" in json.dumps(project.record().status.history[0].model_dump(mode="json"))
