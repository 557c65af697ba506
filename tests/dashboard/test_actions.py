"""Acting from the page: a real daemon, `gitsync ui` and Chromium."""

from contextlib import contextmanager

import httpx
import pytest
from playwright.async_api import expect

from gitsync.cluster.api import Api
from gitsync.dashboard.details import Sources
from gitsync.engine.assess.pod_secrets import protect_secrets_of
from tests.cli.calling import tenant_of
from tests.daemon.helpers import edit, healthy_at, settings, value
from tests.stages.helpers import Places, arrives, release, stage_when
from tests.support.browser import new_page, open_live
from tests.support.cli import running
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import claim, deployment, secret
from tests.support.project import APP
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSWORD = "correct-horse-7f3a"


@contextmanager
def ui(project, kubeconfig=None):
    where = ("--state-namespace", project.namespace, "--kubeconfig", kubeconfig or project.kubeconfig)
    with running("ui", "--listen=127.0.0.1:0", *where) as served:
        served.expect("http://")
        served.url = served.out.strip()
        served.origin, _, served.key = served.url.partition("/k/")
        yield served


async def ask(page, label, within="#summary"):
    await page.locator(within).get_by_role("button", name=label).click()
    await expect(page.locator("#confirm")).to_be_enabled()
    return page.locator("dialog")


async def confirm(page, said):
    await page.click("#confirm")
    await expect(page.locator("#done")).to_contain_text(said)


async def test_suspend_see_what_waits_resume_approve_and_roll_back(project, page):
    project.configure(interval="0.2s")
    first = project.commit(settings("1"), claim("data"), secret("login", {"password": "the-first-one"}))
    with project.daemon(), ui(project) as served:
        healthy_at(project, first)
        await open_live(page, f"{served.url}/apps/app")
        assert page.url == f"{served.origin}/apps/app"

        await page.get_by_role("button", name="Suspend").focus()  # By keyboard alone.
        await page.keyboard.press("Enter")
        await expect(page.locator("dialog")).to_contain_text("no drift undone, for 1h")
        await page.keyboard.type("just t<b>esting")
        await page.keyboard.press("Enter")
        await expect(page.locator("#summary")).to_contain_text("just t<b>esting")
        suspension = project.view().requests.suspend
        assert (bool(suspension.by), (suspension.until - suspension.since).total_seconds()) == (True, 3600)

        project.repo.commit({"app/objects.yaml": "kind: [unclosed"}, "Break it")
        await expect(page.locator("#waiting")).to_contain_text("It would fail")
        second = project.commit(
            settings("2"), secret("login", {"password": PASSWORD}), message="Drop the claim"
        )
        await expect(page.locator("#waiting")).to_contain_text(
            f"{second[:7]} Drop the claim by gitsync tests"
        )
        await expect(page.locator("#waiting .object").first).to_contain_text("PersistentVolumeClaim")
        assert PASSWORD not in await page.content()

        dialog = await ask(page, "Resume")
        await expect(dialog).to_contain_text("Drop the claim")
        third = project.commit(settings("3"), secret("login", {"password": PASSWORD}), message="Slip in")
        await expect(page.locator("#waiting")).to_contain_text(third[:7])
        await page.click("#confirm")
        await expect(page.locator("#dialog-error")).to_contain_text("has changed since this was shown")
        assert project.view().requests.suspend == suspension
        await expect(dialog).to_contain_text("Slip in")
        await confirm(page, "no longer suspended")

        await expect(await ask(page, "Approve the prune")).to_contain_text(f"{project.namespace}/data")
        await confirm(page, "Approved deleting 1 object")
        healthy_at(project, third)
        await expect(page.locator("#timeline")).to_contain_text(f"data, as {suspension.by} approved")

        await expect(await ask(page, "Roll back")).to_contain_text(f"will return to {first[:7]}")
        await confirm(page, "Pinned")
        eventually(lambda: value(project) == "1")
        await expect(page.locator("#timeline")).to_contain_text(f"Asked for by {suspension.by}")
        await expect(page.locator("#waiting")).to_contain_text("the app is rolled back")


async def test_sync_now_lets_in_only_the_revision_that_was_shown(project, page):
    project.configure(interval="1h", sync="manual")
    first = project.commit(settings("1"))
    with project.daemon(), ui(project) as served:
        await open_live(page, f"{served.url}/apps/app")
        await expect(await ask(page, "Sync now")).to_contain_text(first[:7])
        second = project.commit(settings("2"))  # The daemon has not fetched it.
        await confirm(page, "Asked the daemon")
        await expect(page.locator("#waiting")).to_contain_text(second[:7])
        assert value(project) is None
        await ask(page, "Sync now")
        await confirm(page, "Asked the daemon")
        healthy_at(project, second)


async def test_a_stage_shows_what_waits_and_is_promoted_and_rolled_back(project, page):
    places = Places(project, "staging", "prod")
    stages = [places.stage("staging"), places.stage("prod", approval="manual")]
    project.configure({"name": APP, "stages": stages}, interval="0.2s")
    first = release(project, "1")
    with project.daemon(), ui(project) as served:
        await open_live(page, f"{served.url}/apps/app")
        await ask(page, "Promote", "[data-stage=prod].stage")
        await confirm(page, f"Promoted {first[:7]}")
        arrives(project, first)

        second = release(project, "2")
        stage_when(project, "prod", f"approval of {second[:7]}")
        await expect(page.locator("#waiting ins")).to_contain_text("example.com/app:2")
        await expect(await ask(page, "Promote", "[data-stage=prod].stage")).to_contain_text(
            "example.com/app:2"
        )
        await confirm(page, f"Promoted {second[:7]}")
        arrives(project, second)
        await ask(page, "Roll back", "[data-stage=prod].stage")
        await confirm(page, f"to {first[:7]}")
        places.reaches("prod", "1")
        await page.locator("[data-stage=prod].stage").get_by_role("link").click()
        await expect(page.locator(".node", has_text="Running and ready").first).to_be_visible()


async def test_an_object_shows_what_git_wants_its_difference_and_its_events(project, page):
    project.configure(interval="0.2s", drift="report", substitute={"TEXT": "from the settings"})
    revision = project.commit(settings("${TEXT}"), secret("login", {"password": PASSWORD}), deployment("web"))
    with project.daemon(), ui(project) as served:
        healthy_at(project, revision)
        edit(project, "7")
        await open_live(page, f"{served.url}/apps/app")
        await expect(page.locator("#mode")).to_contain_text("acting as")
        for name, texts in {
            "ConfigMap settings": ("key: from the settings", "data.key"),
            "Secret login": ("password: '***'", "None."),
            "Deployment web": ("image: example.com/app:1", "ScalingReplicaSet"),
        }.items():
            await page.locator(".node", has_text=name).first.focus()
            await page.keyboard.press("i")
            for text in texts:
                await expect(page.locator("dialog")).to_contain_text(text)
            assert PASSWORD not in await page.content()
            await page.keyboard.press("Escape")
            # The dialog's close event, which moves the focus, comes with the next frame.
            await page.evaluate("new Promise(requestAnimationFrame)")
            await expect(page.locator(":focus")).to_contain_text(name)


async def test_a_pods_log_is_text_without_its_secrets(stage, page, monkeypatch):
    """The simulated node has no logs, so their text is a stand-in."""

    async def log(api, path, params):
        assert (path.endswith("/log"), params["container"]) == (True, "main")
        return f"<marquee>logging in with {PASSWORD}\n"

    monkeypatch.setattr(Api, "text", log)
    stage.apply(secret("login", {"password": PASSWORD}))
    await stage.record(
        "shop", stage.apply(deployment("web", container={"envFrom": [{"secretRef": {"name": "login"}}]}))
    )
    async with stage.dashboard(sources=Sources(None, lambda _: stage.api, protect_secrets_of)) as url:
        await open_live(page, f"{url}/apps/shop")
        await page.locator(".node", has_text="Pod web-").get_by_role("button").click()
        await expect(page.locator(".log")).to_have_text("<marquee>logging in with ***")


async def test_only_the_browser_with_the_key_acts_and_only_as_far_as_rbac_allows(project, browser, page):
    project.configure(interval="0.2s", settings={"dashboard": {"listen": "127.0.0.1:0"}})
    revision = project.commit(deployment("web"))
    viewer, asked = tenant_of(project.cluster, project.namespace, "view"), {"app": APP, "verb": "suspend"}
    rules = [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["list", "watch"]}]
    metadata, rbac = {"name": "leases", "namespace": project.namespace}, "rbac.authorization.k8s.io"
    project.cluster.apply({"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules})
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "leases"},
        "subjects": [{"kind": "ServiceAccount", "name": "view"}],
    }
    project.cluster.apply({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata} | binding)
    with project.daemon() as daemon, ui(project) as served, ui(project, viewer) as viewing:
        healthy_at(project, revision)
        shared = "http://" + daemon.err.partition("the dashboard is at http://")[2].partition('"')[0]
        async with new_page(browser) as other:
            for address in (served.origin, f"{served.origin}/k/a-guess", shared):
                await open_live(other, f"{address}/apps/app")
                await expect(other.locator(".actions button:visible, .node button:visible")).to_have_count(0)
            await other.get_by_text("Commands").click()
            await expect(other.locator(".commands")).to_contain_text("gitsync suspend app --state-namespace")
            posting = "async (url) => fetch(url, {method: 'POST', body: '{}'}).then((each) => each.status)"
            assert [
                await other.evaluate(posting, f"/api/ui/{each}") for each in ("act", "logs", "wanted")
            ] == [405] * 3

        key = {"Authorization": f"Bearer {served.key}"}
        preview = httpx.post(f"{served.origin}/api/ui/preview", json=asked, headers=key, timeout=60)
        shown = preview.json()["shown"]
        for headers, body, code in (
            ({}, asked | {"shown": shown}, 403),
            ({"Authorization": f"Bearer {viewing.key}"}, asked | {"shown": shown}, 403),
            (key | {"Sec-Fetch-Site": "cross-site"}, asked | {"shown": shown}, 403),
            (key | {"Host": "other.example"}, asked | {"shown": shown}, 403),
            (key, asked, 409),
            (key, asked | {"shown": shown, "seconds": 5}, 409),
            (key, asked | {"verb": "uninstall"}, 400),
            (key, asked | {"verb": "approve"}, 422),
        ):
            answer = httpx.post(f"{served.origin}/api/ui/act", json=body, headers=headers, timeout=60)
            assert (answer.status_code, bool(answer.json()["error"])) == (code, True), (headers, body)

        await open_live(page, f"{viewing.url}/apps/app")
        await ask(page, "Suspend")
        await page.click("#confirm")
        await expect(page.locator("#dialog-error")).to_contain_text("Not allowed to write configmaps")
        assert project.get("ConfigMap", "gitsync-requests-app") is None


async def test_without_the_daemon_a_request_waits_and_without_the_cluster_nothing_is_done(project, page):
    revision = project.commit(settings("1"))
    with project.daemon():
        healthy_at(project, revision)
    with (
        FaultyProxy(project.cluster.sandbox, sorts=["reset"]) as proxy,
        ui(project, proxy.kubeconfig) as served,
    ):
        await open_live(page, f"{served.url}/apps/app")
        await expect(await ask(page, "Sync now")).to_contain_text("The daemon is down")
        proxy.rate = 1
        await page.click("#confirm")
        await expect(page.locator("#dialog-error")).to_contain_text("cluster")
        await expect(page.locator("#alarm")).to_contain_text("This may be out of date since")
        assert project.view().requests.trigger is None
        served.process.kill()
        await page.click("#close")
        await page.get_by_role("button", name="Sync now").click()
        await expect(page.locator("dialog")).to_contain_text("does not answer")
