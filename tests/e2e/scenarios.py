"""What `make e2e` checks. The scenarios run side by side, each as an app; then the daemon is disturbed."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from gitsync.config.names import SECRETS_DIR
from gitsync.model.objects import dig
from gitsync.sandbox import pods as simulated
from gitsync.sandbox.scheduling import NODE_NAME
from gitsync.sandbox.view import View
from tests.e2e.folders import CHECKOUT, LOGS
from tests.e2e.images import CURRENT, RELEASED, export_release
from tests.e2e.node import Node, keep_pod_logs, set_up_network
from tests.e2e.servers import Gitea, Slack
from tests.e2e.world import App, Installation, World, soon
from tests.support.manifests import config_map, deployment, job, secret, service

SERVE = "mkdir /www; echo $GREETING >/www/index.html; httpd -h /www; trap exit TERM; sleep inf & wait"
PROBE = {"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1}
BAD_PROBE = PROBE | {"httpGet": {"path": "/absent", "port": 80}}
SCENARIOS = {}


def shell(script, **fields):
    return {"image": "BUSYBOX:1", "command": ["sh", "-c", script], **fields}


def web(script=SERVE, **container):
    return deployment("web", container=shell(script, **container))


def serving(**container):
    return web(**{"readinessProbe": PROBE} | container)


def hook(name, script):
    return job(name, container=shell(script), annotations={"helm.sh/hook": "pre-install,pre-upgrade"})


def chart(*objects):
    about = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}
    return {"Chart.yaml": about, "templates/objects.yaml": list(objects)}


def page(pod):
    return httpx.get(f"http://{pod['status']['podIP']}", trust_env=False).text.strip()


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def scenario(first=None, **settings):
    """The function gets an app whose first commit has these files, by default a web server, once healthy."""

    def register(function):
        SCENARIOS[function.__name__.replace("_", "-")] = function, first or [serving()], settings
        return function

    return register


def never_green_at(app, revision):
    assert [each for each in app.statuses() if each.healthy_revision == revision] == []


def story(pod):
    (container,) = pod["status"].get("containerStatuses") or [{"state": {"none": {}}}]
    ((state, detail),) = container["state"].items()
    return (
        pod["status"]["phase"],
        state,
        detail.get("reason"),
        container.get("ready"),
        bool(container.get("lastState")),
    )


def is_simulated_as(app, name, tag):
    """The sandbox's node, given the newest pod with that tag, must report what the kubelet does."""
    versions = [
        pod for pod in app.world.pods.within(app.namespace) if pod["metadata"]["labels"]["app"] == name
    ]
    real = max(versions, key=lambda pod: pod["metadata"]["creationTimestamp"])
    containers = [{"name": "main", "image": f"app:{tag}"}]
    spec = real["spec"] | {"nodeName": NODE_NAME, "containers": containers}
    pod = {"metadata": real["metadata"], "spec": spec, "status": {"phase": "Pending"}}
    (write,) = simulated.advance(pod, View({}))

    def told():
        own = (each for each in app.world.pods.within(app.namespace) if uids([each]) == uids([real]))
        return {story(each) for each in own if "deletionTimestamp" not in each["metadata"]}

    with suppress(AssertionError):
        soon(lambda: story(write.body) in told())
    assert story(write.body) in told()


@scenario(decryption={"ageKey": {"file": f"{SECRETS_DIR}/age.key"}})
def rollout(app):
    """Through kustomize and sops, as they are in the image."""
    server = serving(image="BUSYBOX:2", envFrom=[{"secretRef": {"name": "words"}}])
    server["spec"]["replicas"] = 2
    revision = app.push(
        {
            "kustomization.yaml": {"resources": ["objects.yaml", "secret.yaml"]},
            "objects.yaml": [server, service("web", selector={"app": "web"})],
            "secret.yaml": app.world.encrypted(secret("words", {"GREETING": "from a sealed file"})),
        }
    )
    app.wait_for(revision)
    assert [page(pod) for pod in app.pods()] == ["from a sealed file"] * 2
    assert "Degraded" not in {each.health for each in app.statuses()}


@scenario(timeout="40s")
def failing_probe(app):
    old = uids(app.pods())
    revision = app.push([serving(readinessProbe=BAD_PROBE)])
    soon(lambda: app.alerts("Readiness probe failed: HTTP probe failed with statuscode: 404"))
    assert old < uids(app.pods())
    never_green_at(app, revision)
    app.healthy_at(app.push([serving(image="BUSYBOX:2")]))
    soon(lambda: app.alerts("Recovered"))


@scenario()
def crash_loop(app):
    revision = app.push([web("exit 3", readinessProbe=PROBE)])
    app.shows("exit code 3", health="Degraded")
    app.wait_for_restart(2)
    is_simulated_as(app, "web", "crash")
    app.shows("keeps crashing", health="Degraded")
    never_green_at(app, revision)
    assert app.installation.command("rollback", app.name).code == 0
    app.shows(applied_revision=app.first, health="Healthy")


def never_recovers(app):
    healths = [each.health for each in app.statuses()]
    assert "Healthy" not in healths[healths.index("Degraded") :]


@scenario()
def late_crash(app):
    """With no readiness probe, Kubernetes calls the container ready at each of its starts."""
    app.push([web("sleep 4; exit 3")])
    app.shows("exit code 3", health="Degraded")
    app.wait_for_restart(2)
    is_simulated_as(app, "web", "restarted")
    app.wait_for_restart(3)
    never_recovers(app)


@scenario()
def one_crash(app):
    once = web(f"mkdir /kept/crashed && exit 3; {SERVE}", readinessProbe=PROBE)
    pod = once["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "kept", "emptyDir": {}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "kept", "mountPath": "/kept"}]
    app.healthy_at(app.push([once]))
    assert any("whether it stays up" in each.message for each in app.statuses())
    assert app.alerts("Failed") == []


@scenario()
def failing_liveness_probe(app):
    revision = app.push([serving(readinessProbe=BAD_PROBE, livenessProbe=BAD_PROBE)])
    app.shows("livenessProbe", health="Degraded")
    never_green_at(app, revision)


@scenario()
def out_of_memory(app):
    limited = {"resources": {"limits": {"memory": "32Mi"}}, "readinessProbe": PROBE}
    revision = app.push([web("sleep 1; exec tail /dev/zero", **limited)])
    app.shows(
        "ran out of memory (OOMKilled, exit code 137). Raise resources.limits.memory", health="Degraded"
    )
    never_green_at(app, revision)


@scenario()
def missing_image(app):
    old = app.pods()
    revision = app.push([serving(image="BUSYBOX:absent")])
    app.shows("busybox:absent (ImagePullBackOff): not found. Check the image's name", health="Degraded")
    is_simulated_as(app, "web", "missing")
    assert page(old[0]) == ""
    never_green_at(app, revision)
    app.healthy_at(app.push([serving(image="BUSYBOX:2")]))


@scenario()
def unusable_container(app):
    app.push([serving(command=["absent"])])
    app.shows("executable file not found", health="Degraded")
    app.push([serving(envFrom=[{"configMapRef": {"name": "absent"}}])])
    app.shows('configmap "absent" not found', health="Degraded")


@scenario(chart(hook("migrate", "sleep 2"), job("seed", container=shell("true")), serving()))
def job_and_hook(app):
    """Through helm, as it is in the image."""
    finished = app.get("Job", "migrate")["status"]["completionTime"]
    assert finished <= app.get("Deployment", "web")["metadata"]["creationTimestamp"]
    is_simulated_as(app, "seed", "1")
    others = job("seed", container=shell("true")), serving(image="BUSYBOX:2")
    app.push(chart(hook("migrate", "echo no such table >/dev/termination-log; exit 2"), *others))
    app.shows("exit code 2: no such table", sync="Failed")
    is_simulated_as(app, "migrate", "crash")
    assert app.get("Deployment", "web")["metadata"]["generation"] == 1
    app.healthy_at(app.push(chart(hook("migrate", "true"), *others)))
    assert (app.runs_of("migrate"), app.runs_of("seed")) == (3, 1)


@scenario([config_map("settings")])
def job_that_restarts(app):
    """The kubelet restarts the container in place, and Kubernetes deletes the pod once the Job has failed."""
    retried = job("import", container=shell("exit 4"), backoffLimit=2)
    retried["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
    app.push([config_map("settings"), retried])
    app.shows("exit code 4")
    is_simulated_as(app, "import", "crash")
    app.shows("set restartPolicy: Never", health="Degraded")
    soon(lambda: not app.pods("import"))


@scenario([deployment("web", container=shell(SERVE, readinessProbe=PROBE), replicas=1)])
def drift(app):
    app.cluster.kubectl("scale", "-n", app.namespace, "deployment/web", "--replicas=2")
    soon(lambda: app.alerts("Deployment drift/web: kubectl changed spec.replicas from 1 to 2"))
    assert app.get("Deployment", "web")["spec"]["replicas"] == 1
    soon(lambda: len(app.pods()) == 1)


@scenario([config_map("settings")], interval="1h")
def webhook(app):
    """Each replica that the Service has is called in turn, so one call goes to the standby."""
    slices = app.cluster.list("EndpointSlice", "gitsync", "kubernetes.io/service-name=gitsync")
    urls = [
        f"http://{endpoint['addresses'][0]}:{each['ports'][0]['port']}/webhook"
        for each in slices
        for endpoint in each["endpoints"]
    ]
    assert len(urls) == 2
    gitea = app.world.gitea
    for url in urls:
        gitea.set_webhook(app.name, url, app.world.webhook_secret)
        app.healthy_at(app.push([config_map("settings", {"through": url})]))


def upgrade(app):
    """In an installation of its own, which starts as the release."""
    installation, cluster = app.installation, app.cluster
    soon(lambda: not app.get("Job", "seed"))
    before, mark = app.pods(), cluster.mark()
    installation.apply(CHECKOUT / "deploy", CURRENT)
    soon(lambda: installation.runs(CURRENT))
    app.wait_for(app.push({"README.md": "A commit that only the new daemon has seen."}))
    cluster.patch("ConfigMap", "settings", app.namespace, {"data": {"key": "by hand"}})
    soon(lambda: app.get("ConfigMap", "settings")["data"] == {"key": "value"})
    assert [each.name for each in cluster.writes_since(mark) if each.namespace == "tenant"] == ["settings"]
    assert uids(app.pods()) == uids(before)
    assert {each["restartCount"] for each in app.containers()} == {0}
    assert (app.runs_of("migrate"), app.runs_of("seed"), app.alerts("Failed")) == (1, 1, [])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    set_up_network()
    node = Node(tmp_path_factory.mktemp("node"))
    with ThreadPoolExecutor() as pool:
        started = pool.submit(node.start)
        with Gitea() as gitea, Slack() as slack:
            started.result()
            try:
                yield World(node.cluster, gitea, slack, tmp_path_factory.mktemp("world"))
            finally:
                keep_pod_logs()
                (LOGS / "slack.txt").write_text("\n\n".join(slack.texts))


@pytest.fixture(scope="module")
def installation(world):
    return Installation(world, "gitsync", "cluster-wide")


@pytest.fixture(scope="module")
def outcomes(request, world, installation):
    """Installs gitsync, and starts each scenario that pytest has selected."""
    chosen = [item.callspec.id for item in request.session.items if item.originalname == "test_scenario"]
    plays = {
        App(installation, name, first, **settings): function
        for name, (function, first, settings) in SCENARIOS.items()
        if name in chosen
    }
    files = [config_map("settings"), serving()]
    over_ssh = {"sshKey": {"file": f"{SECRETS_DIR}/ssh-key"}, "knownHosts": f"{SECRETS_DIR}/known-hosts"}
    App(installation, "steady", files, repo=world.gitea.ssh_url("steady"), auth=over_ssh)
    installation.apply(CHECKOUT / "deploy", CURRENT)
    if "upgrade" in chosen:
        tenant = Installation(world, "tenant", "namespace-only")
        seed = job("seed", container=shell("true"), ttlSecondsAfterFinished=0)
        server = serving(envFrom=[{"configMapRef": {"name": "settings"}}])
        files = chart(hook("migrate", "true"), seed, config_map("settings"), server)
        plays[App(tenant, "upgrade", files, namespace="tenant", reload=True)] = upgrade
        tenant.apply(export_release(world.folder / "released", "deploy") / "deploy", RELEASED)
        soon(lambda: tenant.runs(RELEASED))
    soon(lambda: installation.runs(CURRENT))

    def play(app):
        app.healthy_at(app.first)
        plays[app](app)

    with ThreadPoolExecutor(len(SCENARIOS) + 1) as pool:
        yield {app.name: pool.submit(play, app) for app in plays}


@pytest.mark.parametrize("name", [*SCENARIOS, "upgrade"])
def test_scenario(outcomes, name):
    outcomes[name].result()


def test_the_daemon_follows_its_config_map(outcomes, world, installation):
    before = uids(installation.pods())
    app = App(installation, "added", [config_map("settings")])
    installation.apply(CHECKOUT / "deploy", CURRENT)
    app.healthy_at(app.first)
    assert uids(installation.pods()) == before


def test_deleting_the_leader_during_a_hook_restarts_nothing(outcomes, installation):
    app, cluster = installation.apps["steady"], installation.cluster
    app.healthy_at(app.first)
    before, (leader, standby) = uids(app.pods()), installation.leader_and_standby()
    # The hook runs until this test fetches its page.
    waiting = hook("migrate", "printf 'HTTP/1.0 200 OK\\r\\n\\r\\n' | nc -l -p 80")
    revision = app.push([waiting, config_map("settings", {"key": "new"}), serving()])
    (hook_pod,) = soon(lambda: [pod for pod in app.pods("migrate") if pod["status"]["phase"] == "Running"])

    keep_pod_logs()
    cluster.delete("Pod", leader["metadata"]["name"], "gitsync")
    soon(lambda: not cluster.get("Pod", leader["metadata"]["name"], "gitsync"))
    last = [pod for pod in app.world.pods.within("gitsync") if uids([pod]) == uids([leader])][-1]
    assert dig(last["status"]["containerStatuses"][0], "state", "terminated", "exitCode") == 0
    assert app.get("ConfigMap", "settings")["data"] == {"key": "value"}
    page(hook_pod)
    app.healthy_at(revision)
    soon(lambda: installation.runs(CURRENT))
    assert uids(installation.leader_and_standby()[:1]) == uids([standby])
    assert (uids(app.pods()), app.runs_of("migrate"), app.alerts("Failed")) == (before, 1, [])


def test_no_daemon_restarted_or_complained(outcomes, world):
    statuses = [
        each for pod in world.pods.within("gitsync") for each in pod["status"].get("containerStatuses", [])
    ]
    assert {each["restartCount"] for each in statuses} == {0}
    text = "".join(log.read_text() for log in keep_pod_logs().glob("*_gitsync-*/*/*.log"))
    lines = [json.loads(line.split(" ", 3)[3]) for line in text.splitlines()]  # after the runtime's prefix
    assert sum(line["message"] == "leading" for line in lines) >= 2
    assert [line for line in lines if line["level"] == "error" and "event" not in line] == []
    assert [
        name for name in ("git-token", "slack-url", "webhook-secret") if world.secrets[name] in text
    ] == []
