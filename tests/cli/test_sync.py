import re
import signal

import pytest

from gitsync.cli import progress
from gitsync.model.events import Waiting
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import COLOUR, on_terminal, steady
from tests.support.cli import running
from tests.support.manifests import config_map, deployment, service
from tests.support.waiting import async_eventually, eventually

# Its pod stays Pending until the test lifts the gate.
GATED = {"schedulingGates": [{"name": "example.com/test"}]}


def test_the_transcript_of_a_first_sync_a_change_and_no_change(cli, repo, namespace, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_REMINDER_SECONDS", 600)

    def transcript(sha):
        result = cli("sync", "--from", repo.url, "--path", "shop")
        assert result.code == 0, result
        return [steady(text, SHA=sha[:7], NS=namespace).splitlines() for text in (result.err, result.out)]

    first = repo.commit({"shop/all.yaml": [config_map("pages"), deployment("web", replicas=2)]}, "Open")
    assert transcript(first) == [
        ["Syncing SHA (Open): 2 to create", "  created ConfigMap NS/pages", "  created Deployment NS/web"],
        ["Synced SHA in TIME: 2 created"],
    ]
    second = repo.commit({"shop/all.yaml": deployment("web", "2", replicas=2)}, "Upgrade")
    assert transcript(second) == [
        [
            "Syncing SHA (Upgrade): 1 to update, 1 to prune",
            "  updated Deployment NS/web",
            "  pruned ConfigMap NS/pages",
        ],
        ["Synced SHA in TIME: 1 updated, 1 pruned"],
    ]
    assert transcript(second) == [[], ["Synced SHA in TIME: 1 unchanged"]]


def test_a_pod_in_trouble_is_named_at_once_and_ctrl_c_ends_the_wait(tenant, repo):
    repo.commit({"web.yaml": deployment("web", "missing")})
    with running("sync", "--from", repo.url, env={"KUBECONFIG": tenant}) as sync:
        sync.expect("ImagePullBackOff")
        result = sync.finish(signal.SIGINT)
    assert result.code == 130
    assert re.search(r"^  waiting for Deployment \S+/web: .*app:missing", result.err, re.M)
    assert "Traceback" not in result.err


def test_no_wait_exits_0_once_applied_and_a_timeout_exits_1(cli, repo):
    repo.commit({"web.yaml": deployment("web", "slow-600")})
    applied = cli("sync", "--from", repo.url, "--no-wait")
    assert (applied.code, applied.out.endswith("without waiting: 1 created; 1 not ready\n")) == (0, True)

    result = cli("sync", "--from", repo.url, "--timeout", "1s")
    assert (result.code, result.out.startswith("Failed to sync ")) == (1, True)
    assert re.search(r"error: not ready after 1s\nerror: Deployment \S+/web: ", result.err)


async def test_off_a_terminal_a_long_rollout_is_mentioned_with_its_latest_step_only(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_REMINDER_SECONDS", 0)
    web = ObjectId("apps", "Deployment", "shop", "web")
    async with progress.shown_progress() as shown:
        for step in ("0 of 1 pod updated", "0 of 1 pod ready"):
            shown.on_event(Waiting("shop", 2, {web: Verdict(Health.PROGRESSING, step)}))
        said = await async_eventually(lambda: capsys.readouterr().err)
    assert (
        steady(said) == "Waiting: 1 of 2 objects ready after TIME\n  Deployment shop/web: 0 of 1 pod ready\n"
    )


def test_a_terminal_shows_live_progress_and_gets_its_cursor_back(cluster, tenant, repo, namespace):
    repo.commit({"web.yaml": [config_map("pages"), deployment("web", pod=GATED)]})
    with on_terminal("sync", "--from", repo.url, kubeconfig=tenant) as terminal:
        terminal.expect("Waiting: 1 of 2 objects ready")
        terminal.expect(f"  Deployment {namespace}/web: ")
        (pod,) = eventually(lambda: cluster.list("Pod", namespace))
        cluster.patch("Pod", pod["metadata"]["name"], namespace, {"spec": {"schedulingGates": None}})
    assert terminal.process.returncode == 0
    assert re.fullmatch(r"Synced \w{7} in \S+: 2 created", terminal.text.splitlines()[-1])
    assert COLOUR.search(terminal.raw)
    assert terminal.raw.rfind("\x1b[?25h") > terminal.raw.rfind("\x1b[?25l") >= 0


def test_standard_input_is_the_whole_app_and_emptying_it_needs_approval(cli, cluster, namespace):
    piped = ("sync", "--from", "-", "--name", "piped")
    assert cli(*piped, stdin=dump_yaml(config_map("pages"))).code == 0
    assert cli("status", "-o", "json").json["apps"][0]["revision"].startswith("sha256:")

    held = cli(*piped, stdin="")
    assert (held.code, held.out.startswith("Held "), "--approve-prune" in held.err) == (1, True, True)
    assert cluster.get("ConfigMap", "pages", namespace)
    assert cli(*piped, "--approve-prune", stdin="").code == 0
    assert cluster.get("ConfigMap", "pages", namespace) is None


def test_a_directory_is_synced_as_it_is_now_and_another_source_needs_adopt(cli, cluster, namespace, repo):
    def live():
        return cluster.get("ConfigMap", "pages", namespace)["data"]["from"]

    repo.commit({"pages.yaml": config_map("pages", {"from": "commit"})})
    (repo.path / "pages.yaml").write_text(dump_yaml(config_map("pages", {"from": "editor"})))
    assert (cli("sync", "--from", repo.path).code, live()) == (0, "editor")

    refused = cli("sync", "--from", repo.url)
    assert (refused.code, "--adopt" in refused.err, live()) == (2, True, "editor")
    assert (cli("sync", "--from", repo.url, "--adopt").code, live()) == (0, "commit")


def test_one_broken_app_hides_no_other_apps_result(cli, project):
    project.configure("good", "bad")
    project.commit(config_map("pages"), app="good")
    project.commit(service("web", portz=[]), app="bad")
    result = cli("sync", "-c", project.config)
    assert (result.code, steady(result.out)) == (
        1,
        "Failed to sync 1 of 2 apps (bad) after TIME: 1 created\n",
    )
    assert re.search(r"^error: bad: bad/objects.yaml:\d+: .*portz", result.err, re.M)
    assert cli("sync", "good", "-c", project.config).code == 0


def test_watch_syncs_each_save_and_outlives_a_broken_one(cluster, namespace, tenant, tmp_path):
    file = tmp_path / "shop" / "pages.yaml"
    file.parent.mkdir()
    file.write_text(dump_yaml(config_map("pages", {"n": "1"})))
    with running("sync", "--from", file.parent, "--watch", env={"KUBECONFIG": tenant}) as sync:
        sync.expect("Watching")
        file.write_text("kind: [")
        sync.expect("error: pages.yaml:")
        file.write_text(dump_yaml(config_map("pages", {"n": "2"})))
        eventually(lambda: cluster.get("ConfigMap", "pages", namespace)["data"] == {"n": "2"})
        assert sync.finish(signal.SIGINT).code == 0


@pytest.mark.parametrize("flag", ["--prune=never", "--recreate"])
def test_flags_stand_in_for_the_apps_settings(flag, cli, cluster, namespace):
    piped = ("sync", "--from", "-", "--name", "piped")
    frozen = config_map("frozen", {"n": "1"}) | {"immutable": True}
    assert cli(*piped, stdin=dump_yaml(frozen)).code == 0
    then = config_map("other") if flag == "--prune=never" else frozen | {"data": {"n": "2"}}
    assert cli(*piped, flag, stdin=dump_yaml(then)).code == 0
    assert cluster.get("ConfigMap", "frozen", namespace)["data"] == {
        "n": "2" if flag == "--recreate" else "1"
    }
