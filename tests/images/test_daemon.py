import json
import signal

from gitsync.images.memory import Memory
from gitsync.state import layout
from tests.daemon.conftest import slack  # noqa: F401
from tests.daemon.helpers import WITH_SLACK, alerts, complaints, metric, value
from tests.images import flux
from tests.images.helpers import FILE
from tests.source.git_http import GitServer
from tests.support.waiting import eventually

NAME = "image-updates"


def let_it_run(daemon, rounds=2):
    before = metric(daemon, "image_rounds_total")
    eventually(lambda: metric(daemon, "image_rounds_total") >= before + rounds)


def memories(project):
    bodies = project.cluster.list("ConfigMap", project.namespace, "gitsync.dev/record=images")
    return [Memory.read(layout.data_of(each)["memory"]) for each in bodies]


def test_a_new_tag_reaches_the_cluster_and_an_outage_is_told_once(project, shop, slack):  # noqa: F811
    shop.publish("1.0.0", "1.1.0")
    shop.repo.commit({FILE: flux.marked("any", "1.0.0")})
    project.configure(settings=WITH_SLACK, interval="1h")
    with project.daemon() as daemon:
        eventually(lambda: value(project) == "1.0.0")
        project.configure(
            settings=WITH_SLACK | {"imageUpdates": [shop.entry(interval="0.3s")]}, interval="1h"
        )
        eventually(lambda: value(project) == "1.1.0")  # Only the push can have woken the poll.
        assert eventually(lambda: metric(daemon, "image_commits_total")) == 1

        shop.registry.failing, tip = ".", shop.tip()
        shop.publish("1.2.0")
        eventually(lambda: "HTTP 503" in json.dumps(slack.texts))
        let_it_run(daemon)
        assert (metric(daemon, "image_updates_failing"), shop.tip()) == (1, tip)
        shop.registry.failing = None
        eventually(lambda: value(project) == "1.2.0")
        eventually(lambda: alerts(daemon, NAME) == ["failed", "recovered"])
        assert (metric(daemon, "image_updates_failing"), len(memories(project))) == (0, 1)

        project.configure(settings=WITH_SLACK, interval="1h")
        eventually(lambda: memories(project) == [])
        assert complaints(daemon) == []


def test_only_the_leader_updates_and_first_sight_outlasts_it(project, real_shop, tmp_path):
    shop = real_shop

    def configure(min_age):
        entry = shop.entry(shop.policy(minAge=min_age), interval="0.3s")
        project.configure(settings={"imageUpdates": [entry], "apps": []})

    def sightings():
        return [tags["1.1.0"] for memory in memories(project) for tags in memory.seen.values()]

    shop.start("1.0.0", "1.1.0")
    configure("1h")
    with project.daemon() as first:
        seen = eventually(sightings)
        with project.daemon({"GITSYNC_CACHE_DIR": tmp_path / "another disk"}) as second:
            let_it_run(first, 4)
            assert metric(second, "image_rounds_total") == 0
            first.finish(signal.SIGTERM)
            let_it_run(second)
            assert (sightings(), shop.read()) == (seen, shop.text("1.0.0"))
            configure("1s")
            eventually(lambda: shop.read() == shop.text("1.1.0"))
            assert (sightings(), complaints(second)) == (seen, [])


def declarations(shop, namespace, url, **source):
    return [
        flux.git_repository(namespace, url, **source),
        flux.image_repository(namespace, shop.image),
        flux.policy(namespace),
        flux.automation(namespace),
    ]


def test_an_automation_waits_until_it_is_in_force_and_flux_has_let_go(project, shop):
    namespace = project.namespace
    shop.publish("1.0.0", "1.1.0")
    files = {
        FILE: flux.marked(namespace, "1.0.0"),
        "app/flux.yaml": declarations(shop, namespace, shop.repo.url),
    }
    tip = shop.repo.commit(files)
    theirs = {f"kustomize.toolkit.fluxcd.io/{key}": "flux-system" for key in ("name", "namespace")}
    metadata = {"name": "settings", "namespace": namespace, "labels": theirs}
    project.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    project.configure(children=True, interval="0.5s")
    with project.daemon() as daemon:
        daemon.expect("writes nothing: Flux Kustomization flux-system still manages app app")
        assert (shop.tip(), shop.registry.requests) == (tip, [])
        project.configure(children=True, interval="0.5s", adopt=True)
        eventually(lambda: value(project) == "1.1.0")

        assert project.command("suspend", "app").code == 0
        wider = flux.policy(namespace, policy={"semver": {"range": "*"}})
        others = [each for each in files["app/flux.yaml"] if each["kind"] != "ImagePolicy"]
        tip = shop.repo.commit({"app/flux.yaml": [*others, wider]})
        shop.publish("2.0.0")
        daemon.expect("has not applied the commit that declares ImagePolicy")
        assert shop.tip() == tip
        assert project.command("resume", "app").code == 0
        eventually(lambda: value(project) == "2.0.0")
        assert complaints(daemon) == []


def test_a_tenant_pushes_only_with_a_secret_that_it_may_read(project, shop, tmp_path, monkeypatch):
    own, foreign, token = (
        project.cluster.new_namespace(),
        project.cluster.new_namespace(),
        "may-push-to-deploy",
    )
    monkeypatch.setenv("TOKEN", token)
    shop.publish("1.0.0", "1.1.0")
    shop.repo.git("config", "http.receivepack", "true")
    shop.repo.git("config", "receive.denyCurrentBranch", "updateInstead")
    with GitServer(tmp_path, token) as server:
        url, login = f"{server.url}/repo/.git", {"username": "bot", "password": token}
        for namespace in (own, foreign):
            project.cluster.create(flux.secret(namespace, "git", **login, caFile=server.ca_file.read_text()))
        auth = {"token": {"env": "TOKEN"}, "caFile": str(server.ca_file)}
        configured = shop.entry(shop.policy(name="other"), repo=url, auth=auth, path="other")
        limits = {"namespace": own, "allowedNamespaces": []}
        project.configure(
            settings={"imageUpdates": [configured]},
            repo=url,
            auth=auth,
            children=True,
            interval="0.5s",
            **limits,
        )
        shop.repo.commit({FILE: flux.marked(own, "1.0.0"), "other/a.yaml": shop.text("1.1.0", "other")})
        shop.repo.commit({"app/flux.yaml": declarations(shop, own, url)})
        with project.daemon() as daemon:
            daemon.expect("it has no credentials")
            _, *others, _ = declarations(shop, own, url)
            source = flux.git_repository(foreign, url, secretRef={"name": "git"})
            automation = flux.automation(own, sourceRef={"name": "deploy", "namespace": foreign})
            tip = shop.repo.commit({"app/flux.yaml": [source, *others, automation]})
            daemon.expect(f"GitRepository {foreign}/deploy: spec.secretRef")
            eventually(lambda: metric(daemon, "image_updates_failing") == 1)
            assert shop.tip() == tip
            shop.repo.commit({"app/flux.yaml": declarations(shop, own, url, secretRef={"name": "git"})})
            eventually(lambda: shop.read() == flux.marked(own, "1.1.0"))
            eventually(lambda: alerts(daemon, NAME)[-1] == "recovered")
            assert (f"bot:{token}" in server.logins, token in daemon.err) == (True, False)
