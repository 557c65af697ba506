import asyncio
import base64
import gzip
import hmac
import json
import time
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from gitsync.config.base import SecretRef
from gitsync.daemon import webhook
from gitsync.daemon.webhook import Push, webhook_handler
from tests.support.waiting import async_eventually

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
WRONG = "whsec_" + base64.b64encode(b"w" * 32).decode()
HTTPS, SSH = "https://git.example.com/acme/deploy.git", "git@git.example.com:acme/deploy.git"
MAIN = "refs/heads/main"
PUSH = Push(frozenset({"git.example.com/acme/deploy"}), frozenset({"main"}))
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def digest(secret, body):
    return hmac.digest(secret.encode(), body, "sha256").hex()


def github(secret, body, event="push"):
    return {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={digest(secret, body)}"}


def gitea(secret, body, name="Gitea"):
    return {"X-GitHub-Event": "push", f"X-{name}-Event": "push", f"X-{name}-Signature": digest(secret, body)}


def gitlab_signed(secret, body, age=0):
    stamp = str(int(time.time()) - age)
    signature = hmac.digest(base64.b64decode(secret[6:]), f"id1.{stamp}.".encode() + body, "sha256")
    entries = f"v1,older v1,{base64.b64encode(signature).decode()}"
    signed = {"webhook-id": "id1", "webhook-timestamp": stamp, "webhook-signature": entries}
    return {"X-Gitlab-Event": "Push Hook"} | signed


def bitbucket(event):
    return lambda secret, body: {"X-Event-Key": event, "X-Hub-Signature": f"sha256={digest(secret, body)}"}


def basic(header, value):
    return lambda secret, _: {
        header: value,
        "Authorization": "Basic " + base64.b64encode(f"anyone:{secret}".encode()).decode(),
    }


GITHUB = {"ref": MAIN, "repository": {"clone_url": HTTPS, "ssh_url": SSH}}
GITLAB = {"ref": MAIN, "project": {"git_http_url": HTTPS, "git_ssh_url": SSH}}
CLOUD = {
    "repository": {"links": {"html": {"href": HTTPS.removesuffix(".git")}}},
    "push": {"changes": [{"new": None, "old": {"name": "main"}}]},
}
DATA_CENTER = {
    "repository": {"links": {"clone": [{"href": "https://git.example.com/scm/ACME/deploy.git"}]}},
    "changes": [{"ref": {"id": MAIN}}],
}
AZURE = {
    "eventType": "git.push",
    "resource": {"repository": {"remoteUrl": HTTPS.replace("/deploy.git", "/_git/deploy")}},
}
AZURE["resource"]["refUpdates"] = [{"name": MAIN}]


def system_hook(secret, _):
    return {"X-Gitlab-Event": "System Hook", "X-Gitlab-Token": secret}


UPDATE = {"event_name": "repository_update", "project": GITLAB["project"], "changes": [{"ref": MAIN}]}
HOSTS = {
    "github": (github, GITHUB),
    "gitea": (gitea, GITHUB),
    "forgejo": (lambda secret, body: gitea(secret, body, "Forgejo"), GITHUB),
    "gitlab token": (lambda secret, _: {"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": secret}, GITLAB),
    "gitlab signature": (gitlab_signed, GITLAB),
    "bitbucket cloud": (bitbucket("repo:push"), CLOUD),
    "bitbucket data center": (bitbucket("repo:refs_changed"), DATA_CENTER),
    "bitbucket basic": (basic("X-Event-Key", "repo:refs_changed"), DATA_CENTER),
    "azure": (basic("X-Vss-Activityid", "1"), AZURE),
}
BODY = json.dumps(GITHUB).encode()


class Hook:
    def __init__(self):
        self.secret, self.pushes = SecretRef(env="HOOK_SECRET"), []

    async def post(self, body, headers):
        headers = {"Content-Type": "application/json"} | headers
        async with self.client.post("/webhook", data=body, headers=headers) as response:
            return response.status


@pytest.fixture
async def hook(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    hook, application = Hook(), web.Application()
    application.router.add_post(
        "/webhook", webhook_handler(lambda: [hook.secret] if hook.secret else [], hook.pushes.append)
    )
    async with TestClient(TestServer(application)) as hook.client:
        yield hook


@pytest.mark.parametrize("host", HOSTS)
async def test_a_push_wakes_only_with_the_right_secret(hook, host):
    sign, payload = HOSTS[host]
    body = json.dumps(payload).encode()
    assert await hook.post(body, sign(WRONG, body)) == 401
    assert await hook.post(body, dict(list(sign(SECRET, body).items())[:1])) == 401
    assert await hook.post(body, dict.fromkeys(sign(SECRET, body), "é")) == 401
    assert hook.pushes == []
    assert await hook.post(body, sign(SECRET, body)) == 202
    assert hook.pushes == [PUSH]


@pytest.mark.parametrize("host", HOSTS)
async def test_a_malformed_body_gets_400(hook, host):
    sign, payload = HOSTS[host]
    wrong_types = dict.fromkeys(payload, 7) | {"eventType": "git.push"}
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 5000, json.dumps(wrong_types).encode()):
        assert await hook.post(body, sign(SECRET, body)) == 400
    assert hook.pushes == []


@pytest.mark.parametrize(
    ("payload", "pushes"),
    [
        (GITLAB | {"event_name": "push"}, [PUSH]),
        (GITLAB | {"event_name": "tag_push"}, [PUSH]),
        (UPDATE, [PUSH]),
        (GITLAB | {"event_name": "project_create"}, []),
        (GITLAB | {"object_kind": "merge_request"}, []),
    ],
)
async def test_gitlabs_system_hook_wakes_when_a_ref_moved(hook, payload, pushes):
    body = json.dumps(payload).encode()
    assert await hook.post(body, system_hook(WRONG, body)) == 401
    assert await hook.post(body, system_hook(SECRET, body)) == (202 if pushes else 200)
    assert hook.pushes == pushes


async def test_github_signs_the_form_and_gitea_the_json_in_it(hook):
    form = urlencode({"payload": BODY}).encode()
    assert await hook.post(form, github(SECRET, form) | FORM) == 202
    assert await hook.post(form, gitea(SECRET, BODY) | FORM) == 202
    assert await hook.post(form, github(SECRET, BODY) | FORM) == 401
    assert hook.pushes == [PUSH, PUSH]


async def test_an_old_gitlab_signature_is_refused(hook):
    body = json.dumps(GITLAB).encode()
    assert await hook.post(body, gitlab_signed(SECRET, body, age=400)) == 401


async def test_pings_and_other_events_succeed_and_wake_nothing(hook):
    assert await hook.post(BODY, github(SECRET, BODY, "ping")) == 200
    assert await hook.post(BODY, github(SECRET, BODY, "issues")) == 200
    assert await hook.post(b"{}", {"X-Event-Key": "diagnostics:ping"}) == 200
    assert await hook.post(BODY, github(WRONG, BODY, "ping")) == 401
    assert hook.pushes == []


@pytest.mark.parametrize(("ref", "refs"), [("refs/tags/v1/a", {"v1/a"}), (None, set()), ([1], set())])
async def test_refs_are_short_or_unknown(hook, ref, refs):
    body = json.dumps(GITHUB | {"ref": ref}).encode()
    await hook.post(body, github(SECRET, body))
    assert hook.pushes[0].refs == refs


async def test_the_secret_is_read_for_each_delivery(hook, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", WRONG)
    assert await hook.post(BODY, github(WRONG, BODY)) == 202
    monkeypatch.setenv("HOOK_SECRET", "")
    assert await hook.post(BODY, github("", BODY)) == 503
    hook.secret = None
    assert await hook.post(BODY, github(SECRET, BODY)) == 404


async def chunks(*parts, then=None):
    for part in parts:
        yield part
    if then:
        await then.wait()


async def test_a_body_past_the_limit_gets_413(hook, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_BODY", 300_000)
    fits = BODY.ljust(300_000)
    assert await hook.post(fits, github(SECRET, fits)) == 202
    assert await hook.post(fits + b" ", {}) == 413
    assert await hook.post(chunks(fits, b" "), github(SECRET, fits + b" ")) == 413


async def test_a_compressed_body_is_not_unpacked(hook):
    assert await hook.post(gzip.compress(BODY), github(SECRET, BODY) | {"Content-Encoding": "gzip"}) == 400


async def test_a_body_that_stalls_gets_408(hook, monkeypatch):
    monkeypatch.setattr(webhook, "READ_SECONDS", 0.05)
    assert await hook.post(chunks(b"{", then=asyncio.Event()), github(SECRET, BODY)) == 408


async def test_large_bodies_share_a_budget_that_small_ones_do_not_need(hook, monkeypatch):
    monkeypatch.setattr(webhook, "SHARED_BYTES", 300_000)
    large, finish = BODY.ljust(200_000), asyncio.Event()
    posts = [hook.post(chunks(large, then=finish), github(SECRET, large)) for _ in range(2)]
    slow = list(map(asyncio.create_task, posts))
    await async_eventually(lambda: any(task.done() for task in slow))
    assert await hook.post(BODY, github(SECRET, BODY)) == 202
    finish.set()
    assert sorted(await asyncio.gather(*slow)) == [202, 503]
    assert await hook.post(large, github(SECRET, large)) == 202
