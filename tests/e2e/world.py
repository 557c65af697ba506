"""Installations of gitsync on the node, their apps, and a record of all that was seen of them."""

import json
import secrets
import shutil
import subprocess
import threading
import time
from collections import defaultdict

from gitsync.config.names import SECRETS_DIR
from gitsync.model.objects import dig
from gitsync.model.yamltext import dump_yaml
from gitsync.state.encoding import decode
from gitsync.state.layout import SHARD, name_of
from gitsync.state.leases import holder_of
from tests.e2e.folders import LOGS
from tests.support.cli import gitsync
from tests.support.manifests import namespace_object, secret
from tests.support.repo import Repo
from tests.support.waiting import eventually

PATIENCE = 120
DAEMON = "app.kubernetes.io/name=gitsync"


def soon(condition):
    return eventually(condition, PATIENCE)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Recorder:
    """Every version of every object of a kind, so that a state that lasts a moment is not missed."""

    def __init__(self, cluster, kind):
        self._versions = defaultdict(list)
        self._cluster, self._path, self._log = cluster, cluster.path(kind), LOGS / f"{kind}.jsonl"
        threading.Thread(target=self._watch, daemon=True).start()

    def within(self, namespace):
        return list(self._versions[namespace])

    def _watch(self):
        params = {"watch": 1, "timeoutSeconds": 1800}
        with (
            self._cluster._http.stream("GET", self._path, params=params, timeout=None) as response,
            self._log.open("w", buffering=1) as log,
        ):
            for line in response.iter_lines():
                body = json.loads(line)["object"]
                body["metadata"].pop("managedFields", None)
                self._versions[body["metadata"]["namespace"]].append(body)
                print(json.dumps({"seen": time.time()} | body), file=log)


class World:
    def __init__(self, cluster, gitea, slack, folder):
        self.cluster, self.gitea, self.slack, self.folder = cluster, gitea, slack, folder
        self.pods, self.jobs, self.maps = (Recorder(cluster, kind) for kind in ("Pod", "Job", "ConfigMap"))
        self.webhook_secret = secrets.token_hex()
        ssh_key, known_hosts = gitea.ssh_login(folder)
        run("age-keygen", "-o", folder / "age.key")
        self.secrets = {
            "git-token": gitea.token,
            "webhook-secret": self.webhook_secret,
            "slack-url": slack.url,
            "ssh-key": ssh_key,
            "known-hosts": known_hosts,
            "age.key": (folder / "age.key").read_text(),
        }

    def encrypted(self, body):
        recipient = run("age-keygen", "-y", self.folder / "age.key").strip()
        options = [f"--age={recipient}", "--encrypted-regex=^stringData$", "--filename-override=secret.yaml"]
        return run("sops", "encrypt", *options, input=dump_yaml(body))


class Installation:
    """gitsync in a namespace, installed from one of the overlays in deploy/."""

    def __init__(self, world, namespace, overlay):
        self.world, self.cluster, self.namespace = world, world.cluster, namespace
        self._overlay, self.apps = overlay, {}
        self.cluster.apply(namespace_object(namespace))
        self.cluster.apply(secret("gitsync-secrets", world.secrets, namespace=namespace))

    def configuration(self):
        return {
            "version": 1,
            "listen": "0.0.0.0:9292",
            "webhook": {"secret": {"file": f"{SECRETS_DIR}/webhook-secret"}},
            "notifications": [{"type": "slack", "url": {"file": f"{SECRETS_DIR}/slack-url"}}],
            "apps": [app.settings for app in self.apps.values()],
        }

    def apply(self, deploy, image):
        """The steps of docs/install.md, in a copy of that folder."""
        copy = shutil.copytree(deploy, self.world.folder / f"deploy-{secrets.token_hex(4)}")
        (copy / "base/gitsync.yaml").write_text(dump_yaml(self.configuration()))
        overlay = copy / "overlays" / self._overlay
        run("kustomize", "edit", "set", "image", f"gitsync={image}", cwd=overlay)
        self.cluster.kubectl("apply", "-n", self.namespace, "-k", overlay)

    def pods(self):
        return self.cluster.list("Pod", self.namespace, DAEMON)

    def runs(self, image):
        """Whether there are two pods of this image, both ready, and no other."""
        states = [
            (pod["spec"]["containers"][0]["image"], dig(pod, "status", "containerStatuses") or [{}])
            for pod in self.pods()
        ]
        return [(each, status.get("ready")) for each, (status,) in states] == [(image, True)] * 2

    def leader_and_standby(self):
        held = soon(lambda: holder_of(self.cluster.get("Lease", name_of(SHARD, "0"), self.namespace)))
        leader, standby = sorted(self.pods(), key=lambda pod: pod["metadata"]["name"] not in held)
        assert leader["metadata"]["name"] in held
        return leader, standby

    def command(self, *arguments):
        return gitsync(*arguments, "-n", self.namespace, cluster=self.cluster)


class App:
    """With a repository of its own, so that scenarios can run side by side."""

    def __init__(self, installation, name, files, **settings):
        namespace = settings.get("namespace", name)
        self.installation, self.name, self.namespace = installation, name, namespace
        self.world, self.cluster = installation.world, installation.cluster
        self._repo, self._statuses, self._read = Repo(self.world.folder / name), [], 0
        self.settings = {
            "name": name,
            "repo": self.world.gitea.create_repo(name),
            "auth": {"token": {"file": f"{SECRETS_DIR}/git-token"}},
            "namespace": namespace,
            "createNamespace": namespace != installation.namespace,
            "interval": "10s",
        } | settings
        self.first = self.push(files)
        installation.apps[name] = self

    def push(self, files):
        """A list is the app's objects. BUSYBOX in them stands for that image's name."""
        files = files if isinstance(files, dict) else {"objects.yaml": files}
        text = json.dumps(files).replace("BUSYBOX", f"{self.world.gitea.registry}/busybox")
        revision = self._repo.commit(json.loads(text))
        self.world.gitea.push(self._repo, self.name)
        return revision

    def statuses(self):
        """All that its record has said, oldest first."""
        bodies = self.world.maps.within(self.installation.namespace)
        own = (
            each for each in bodies[self._read :] if each["metadata"]["name"] == f"gitsync-app-{self.name}"
        )
        self._statuses += [decode(body, {}).status for body in own]
        self._read = len(bodies)
        return list(self._statuses)

    def shows(self, saying="", **fields):
        """Waits for the latest status to have these values, and a message that says that."""

        def matching():
            for status in self.statuses()[-1:]:
                if saying in status.message and all(getattr(status, k) == v for k, v in fields.items()):
                    return status
            return None

        try:
            return soon(matching)
        except AssertionError:
            story = "\n".join(dict.fromkeys(f"{s.sync} {s.health} {s.message}" for s in self.statuses()))
            raise AssertionError(f"{self.name} never showed {fields} {saying!r}, only:\n{story}") from None

    def healthy_at(self, revision):
        return self.shows(healthy_revision=revision, sync="Synced", health="Healthy")

    def wait_for(self, revision):
        """As a pipeline does. A commit that changes nothing is not in the app's own record."""
        done = self.installation.command("wait", self.name, "--revision", revision, f"--timeout={PATIENCE}s")
        assert done.code == 0, done.out + done.err

    def get(self, kind, name):
        return self.cluster.get(kind, name, self.namespace)

    def pods(self, name="web"):
        listed = self.cluster.list("Pod", self.namespace, f"app={name}")
        return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]

    def runs_of(self, job):
        versions = self.world.jobs.within(self.namespace)
        return len({each["metadata"]["uid"] for each in versions if each["metadata"]["name"] == job})

    def alerts(self, saying):
        return [text for text in self.world.slack.texts if self.name in text and saying in text]

    def containers(self):
        """Every status that the kubelet has reported of its containers, oldest first."""
        pods = self.world.pods.within(self.namespace)
        return [each for pod in pods for each in pod["status"].get("containerStatuses", [])]

    def wait_for_restart(self, count):
        soon(lambda: any(each["restartCount"] >= count for each in self.containers()))
