"""The JSON API, the guards and the event stream, as a client sees them."""

import asyncio
import base64
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import orjson
import pytest
from jsonschema import Draft202012Validator

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.dashboard import link, live
from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import Commit
from gitsync.model.errors import UsageError
from gitsync.model.redact import protect
from gitsync.model.status import Health, SyncStatus, Verdict
from gitsync.state.client import StateClient
from gitsync.state.inventory import Entry, PruneCandidate
from gitsync.state.record import Attempt, AutomaticPin, Drift, Hold, Target
from gitsync.state.store import Store
from tests.support.faulty_proxy import Fault, FaultyProxy
from tests.support.waiting import async_eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


def closed(schema):
    """The same description, but a field that it does not name is an error."""
    if isinstance(schema, dict):
        strict = {"additionalProperties": False} if "properties" in schema else {}
        return {key: closed(value) for key, value in schema.items()} | strict
    return schema


async def test_responses_are_what_the_openapi_description_says(stage):
    web, claim = stage.id("Deployment", "web", "apps"), stage.id("PersistentVolumeClaim", "data")
    await stage.record(
        "shop",
        {web: Entry("v1", "deployments"), claim: Entry("v1", "x", prune=PruneCandidate("a", "held", False))},
        {web: Verdict(Health.DEGRADED, "cannot pull")},
        health=Health.DEGRADED,
        pin=AutomaticPin(revision="b" * 40, failed_revision="a" * 40, failed_render="x"),
    )
    await stage.record("new", commit=None, healthy_revision=None, since=None)
    async with stage.dashboard():
        description = orjson.loads((await stage.get("/api/v1/openapi.json"))[1])

        async def described(template, name="", **options):
            status, text = await stage.get(template.format(name=name), **options)
            answer = description["paths"][template]["get"]["responses"][str(status)]
            if "$ref" in answer:
                answer = description["components"]["responses"][answer["$ref"].rpartition("/")[2]]
            schema = answer["content"]["application/json"]["schema"]
            Draft202012Validator(schema | {"components": closed(description["components"])}).validate(
                body := orjson.loads(text)
            )
            return status, body

        _, listing = await described("/api/v1/apps")
        assert (listing["daemon"], [app["name"] for app in listing["apps"]]) == ("none", ["new", "shop"])
        assert await described("/api/v1/apps/{name}", "shop") == (200, listing["apps"][1])
        assert listing["apps"][1]["objects"][0]["message"] == "cannot pull"
        assert listing["apps"][1]["held"] == [claim._asdict()]
        assert await stage.shows("/", f"{web}: cannot pull")
        unknown = {"error": "there is no app named shopp. Did you mean shop?"}
        assert await described("/api/v1/apps/{name}", "shopp") == (404, unknown)
        assert (await described("/api/v1/apps", headers={"Host": "other.example"}))[0] == 403
    schemas = description["components"]["schemas"]
    assert schemas["Health"]["enum"] == list(Health)
    assert schemas["App"]["properties"]["sync"]["enum"] == list(SyncStatus)


async def test_only_get_under_an_allowed_host_is_answered(stage):
    async with stage.dashboard(allowedHosts=["Wall.example.com"]) as url:
        for host in ("localhost:1", "127.0.0.1", "[::1]:8080", "wall.example.com:443", "WALL.example.com."):
            assert (await stage.get("/", headers={"Host": host}))[0] == 200, host
        for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "[", ""):
            for path in ("/", "/events", "/static/base.css"):
                status, text = await stage.get(path, headers={"Host": host})
                assert (status, "dashboard.allowedHosts" in text) == (403, True), host
        for method in ("POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            assert (await stage.get("/api/v1/apps", method))[0] == 405
        foreign = {"Sec-Fetch-Site": "cross-site"}
        assert (await stage.get("/events", headers=foreign | {"Sec-Fetch-Dest": "empty"}))[0] == 403
        assert (await stage.get("/", headers=foreign | {"Sec-Fetch-Dest": "document"}))[0] == 200
        for path, status in (("/", 200), ("/apps/nope", 404), ("/nope", 404), ("/static/nope.js", 404)):
            async with stage.http.get(url + path) as response:
                policy = response.headers["Content-Security-Policy"]
                assert (response.status, policy.split(";")[0]) == (status, "default-src 'none'")
                assert "unsafe" not in policy


async def test_a_taken_port_or_a_bad_address_is_a_usage_error(stage):
    async with stage.dashboard() as url:
        taken = url.removeprefix("http://")
        for address, cause in ((taken, f"{taken}: address already in use"), ("8080", "give HOST:PORT")):
            with pytest.raises(UsageError, match=cause):
                async with stage.dashboard(listen=address):
                    pass


async def test_a_secret_appears_nowhere(stage):
    canary = "canary-7f3a9c51"
    protect(canary)
    text = f"{canary} {base64.b64encode(canary.encode()).decode()} https://me:url-password@git.example.com"
    key, now, commit = stage.id("ConfigMap", canary), datetime.now(UTC), Commit("c" * 40, text, text)
    change = Change(key, Action.UPDATE, (FieldChange(text, text, text, text),), text, note=text)
    await stage.record(
        "shop",
        {
            key: Entry("v1", "x"),
            stage.id("Secret", canary): Entry("v1", "x", prune=PruneCandidate("a", "held", False)),
        },
        {key: Verdict(Health.DEGRADED, text)},
        health=Health.DEGRADED,
        message="x" * 490 + text,  # The list of apps cuts a message here.
        target=Target(repo=text, ref=text, path=text),
        commit=commit,
        notices=(text,),
        pending=(change,),
        hold=Hold(id="1", reason=text, since=now),
        drift=(Drift(change=change, seen=now, reverted=False),),
        history=(Attempt(commit=commit, started=now, message=text),),
    )
    async with stage.dashboard():
        outputs = [
            (await stage.get(path))[1] for path in ("/", "/apps/shop", "/api/v1/apps", "/api/v1/apps/shop")
        ]
        async with stage.stream("/events/shop") as next_message:
            outputs.append(str(await next_message()))
    for output in outputs:
        assert "***" in output
        assert not [leak for leak in ("canary-", text.split()[1], "url-password") if leak in output]


async def test_an_app_keeps_its_name_and_link_when_a_secret_holds_the_same_word(stage):
    protect("grafana-7f3a")
    await stage.record("grafana-7f3a")
    async with stage.dashboard():
        assert await stage.shows("/", 'href="/apps/grafana-7f3a"')
        assert await stage.shows("/api/v1/apps", '"name":"grafana-7f3a"')


async def test_a_name_that_two_namespaces_record_gets_two_links(stage, cluster):
    other, name = cluster.new_namespace(), f"app-{stage.namespace}"
    await stage.record(name, message="the first")
    await stage.record(name, message="the second", store=Store(StateClient(stage.api, CONFIG_MAPS, other)))
    async with stage.dashboard(everywhere=True):
        for namespace, message in ((stage.namespace, "the first"), (other, "the second")):
            path = f"/apps/{name}?stateNamespace={namespace}"
            assert await stage.shows("/", f'href="{path}"')
            assert await stage.shows(path, message)
            assert await stage.shows(f"/api/v1{path}", message)
        assert (await stage.get(f"/api/v1/apps/{name}"))[0] == 404


async def test_the_stream_sends_only_the_rows_that_changed(stage):
    await asyncio.gather(*(stage.record(f"app-{number}") for number in range(30)))
    async with stage.dashboard():
        digest = (await stage.get("/"))[1].partition('data-frame="')[2].partition('"')[0]
        async with stage.stream(f"/events?have={digest}") as next_message:
            assert "put" not in await next_message()

            async def next_patch():
                while "put" not in (message := await next_message()):
                    pass
                return message

            await stage.record("app-7", sync=SyncStatus.FAILED, message="no such branch")
            rows = {key: html for key, html in (await next_patch())["put"].items() if html.startswith("<li")}
            assert ["no such branch" in html for html in rows.values()] == [True]
            await stage.store.delete(await stage.store.read("app-7"))
            assert (await next_patch())["drop"] == list(rows)


async def test_streams_are_bounded_and_a_closed_one_frees_its_place(stage):
    async def first_message():
        async with stage.stream() as next_message:
            return await next_message()

    async with stage.dashboard(), AsyncExitStack() as others:
        for _ in range(live.MAX_STREAMS - 1):
            assert "version" in await (await others.enter_async_context(stage.stream()))()
        async with stage.stream() as last:
            assert "version" in await last()
            assert "Close one" in (await first_message())["refused"]
            assert (await stage.get("/"))[0] == 200

        async def admitted():
            return "version" in await first_message()

        await async_eventually(admitted)


async def test_a_large_app_is_paged_with_problems_first_and_searched_whole(stage):
    keys = [stage.id("ConfigMap", f"settings-{number:05}") for number in range(10_000)]
    verdicts = {keys[9000]: Verdict(Health.DEGRADED, "is stuck")}
    await stage.record("big", dict.fromkeys(keys, Entry("v1", "configmaps")), verdicts)
    async with stage.dashboard():
        _, first = await stage.get("/apps/big")
        assert first.count("<li id=") == 200
        assert first.index("settings-09000") < first.index("settings-00000")
        assert "1–200 of 10,000 objects" in first  # noqa: RUF001
        for page in ("50", "999"):
            assert await stage.shows(f"/apps/big?page={page}", "settings-09999")
        for page in ("0", "-1", "x", "9" * 5000):
            assert await stage.shows(f"/apps/big?page={page}", "settings-00000")
        assert (await stage.get("/apps/big?q=configmap+SETTINGS-0765"))[1].count("<li id=") == 10


@pytest.mark.parametrize(
    ("fault", "line"), [(Fault.RESET, "cannot reach the cluster"), (403, "not allowed to read configmaps")]
)
async def test_state_that_can_no_longer_be_read_is_not_passed_off_as_current(
    stage, sandbox, monkeypatch, fault, line
):
    monkeypatch.setattr(link, "CHECK_SECONDS", 0.1)
    await stage.record("shop")
    with FaultyProxy(sandbox) as proxy:
        api = Api(Credentials(str(proxy.kubeconfig)))
        async with stage.dashboard(api):
            await async_eventually(lambda: sum(request.is_watch for request in proxy.requests) == 2)
            assert await stage.shows("/", "The app was healthy when last seen · gitsync")
            proxy.before = lambda request: None if (fault, request.path) == (403, "/version") else fault
            await async_eventually(lambda: proxy.expire_watches() or stage.shows("/", line))
            assert await stage.shows("/", "Out of date · gitsync")
            status, text = await stage.get("/api/v1/apps/shop")
            assert (status, line in orjson.loads(text)["error"]) == (503, True)
            proxy.before = None
            await stage.record("shop", sync=SyncStatus.FAILED)
            await async_eventually(lambda: stage.shows("/", "The app is failing · gitsync"))
        await api.close()
