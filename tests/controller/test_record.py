"""What a sync records, whatever its outcome."""

import asyncio

from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.engine.runtime import open_runtime
from gitsync.model.events import Alert
from gitsync.state.encoding import MAX_HISTORY
from tests.support.manifests import config_map, deployment
from tests.support.waiting import async_eventually, eventually


def story(project):
    return [(each.commit.revision, each.outcome) for each in project.record().status.history]


def test_a_commit_becomes_healthy_and_is_recorded(project):
    sha = project.commit(config_map("settings"), deployment("web"))
    result = project.sync()

    assert (result.outcome, result.written) == ("healthy", {"create": 2})
    status = project.record().status
    assert (status.sync, status.health, status.healthy_revision) == ("Synced", "Healthy", sha)
    assert list(status.history[0].steps) == ["fetch", "render", "plan", "check", "apply", "wait"]
    assert project.record().claim.holder == ""
    project.assert_settled()


def test_a_sync_that_changes_nothing_only_reads_and_its_requests_follow_kinds_not_objects(project):
    project.synced(*(config_map(f"map-{number}") for number in range(60)), deployment("web"))
    mark = project.cluster.mark()
    project.sync()

    requests = [
        each for each in project.cluster.requests_since(mark) if each.user_agent.startswith("gitsync/")
    ]
    assert {each.verb for each in requests} == {"get", "list"}
    assert len(requests) <= 12


def test_one_changed_object_is_the_only_one_checked_and_written(project):
    others = [config_map(f"map-{number}") for number in range(20)]
    project.synced(config_map("changed"), *others)
    mark = project.cluster.mark()
    project.synced(config_map("changed", {"key": "new"}), *others)

    patches = [
        (each.name, each.dry_run) for each in project.cluster.requests_since(mark) if each.verb == "patch"
    ]
    assert patches == [("changed", True), ("changed", False)]


def test_a_bad_commit_is_attempted_but_never_healthy_and_retries_add_no_history(project):
    good = project.commit(config_map("settings"))
    project.sync()
    bad = project.commit(config_map("settings", {"key": "new"}), deployment("web", replica=2))
    alerts = []
    for _ in range(3):
        assert project.sync().outcome == "failed"
        alerts += [each.kind for each in project.events if isinstance(each, Alert)]

    status = project.record().status
    assert (status.sync, status.commit.revision, status.healthy_revision) == ("Failed", bad, good)
    assert story(project) == [(bad, "failed"), (good, "healthy")]
    assert alerts == ["failed"]
    assert project.get("ConfigMap", "settings")["data"] == {"key": "value"}

    project.synced(config_map("settings"))
    assert "recovered" in [each.kind for each in project.events if isinstance(each, Alert)]


def test_no_wait_records_the_health_it_sees_and_a_later_sync_completes_the_attempt(project):
    sha = project.commit(deployment("web", pod={"schedulingGates": [{"name": "example.com/test"}]}))
    assert project.sync(wait=False).outcome == "applied"
    status = project.record().status
    assert (status.sync, status.health, status.healthy_revision) == ("Synced", "Progressing", None)

    (pod,) = eventually(lambda: project.cluster.list("Pod", project.namespace))
    project.cluster.patch(
        "Pod", pod["metadata"]["name"], project.namespace, {"spec": {"schedulingGates": None}}
    )
    assert project.sync().outcome == "healthy"
    assert story(project) == [(sha, "healthy")]
    assert project.record().status.history[0].written == {"create": 1}


def test_the_last_healthy_commit_outlives_any_number_of_bad_ones(project):
    good = project.commit(config_map("settings"))
    project.sync()
    for number in range(MAX_HISTORY + 1):
        project.commit(config_map("settings") | {f"typo{number}": 1})
        project.sync()

    assert len(story(project)) == MAX_HISTORY
    assert story(project)[-1] == (good, "healthy")


def test_two_syncs_of_one_app_never_interleave(project):
    project.commit(*(config_map(f"map-{number}") for number in range(30)))
    mark = project.cluster.mark()

    async def race():
        return await asyncio.gather(*(project.sync_all() for _ in range(3)))

    results = [each for (each,) in asyncio.run(race())]

    assert [each.outcome for each in results] == ["healthy"] * 3
    assert len(project.cluster.writes_since(mark)) == 30


def test_a_waiting_sync_gives_way_to_a_newer_one_and_records_nothing_over_it(project):
    old = project.commit(deployment("web", tag="missing"))

    async def overtake():
        first = asyncio.create_task(project.sync_all())
        await async_eventually(lambda: (record := project.record()) and record.status.health == "Degraded")
        new = project.commit(deployment("web"))
        await project.sync_all()
        return new, (await first)[0]

    new, first = asyncio.run(overtake())

    assert first.outcome == "superseded"
    assert story(project) == [(new, "healthy"), (old, "superseded")]


def test_state_in_a_newer_format_is_refused_and_left_untouched(project):
    project.synced(config_map("one"), config_map("two"))
    newer = project.cluster.patch(
        "ConfigMap", "gitsync-app-app", project.namespace, {"data": {"format": "2"}}
    )
    project.commit(config_map("one", {"key": "new"}))
    mark = project.cluster.mark()
    result = project.sync()

    assert result.outcome == "failed"
    assert "newer gitsync" in result.message
    assert project.cluster.writes_since(mark) == []
    assert project.get("ConfigMap", "gitsync-app-app") == newer


def test_a_missing_state_namespace_is_made(project):
    project.configure(settings={"stateNamespace": f"{project.namespace}-state"})
    project.synced(config_map("settings"))

    assert project.cluster.get("ConfigMap", "gitsync-app-app", f"{project.namespace}-state")


def test_an_app_is_not_synced_before_the_one_it_depends_on_is_healthy(project):
    project.configure("base", {"name": "shop", "dependsOn": ["base"]})
    project.commit(config_map("base") | {"typo": 1}, app="base")
    project.commit(config_map("shop"), app="shop")

    assert [each.outcome for each in asyncio.run(project.sync_all())] == ["failed", "failed"]
    assert "depends on app base" in project.sync("shop").message
    assert project.get("ConfigMap", "shop") is None

    project.commit(config_map("base"), app="base")
    assert [each.outcome for each in asyncio.run(project.sync_all())] == ["healthy", "healthy"]


def test_a_repair_never_passes_a_damaged_inventory_off_as_whole(project):
    project.synced(config_map("settings"))
    assert project.command("suspend", "app").code == 0
    project.cluster.patch(
        "ConfigMap", "gitsync-app-app", project.namespace, {"binaryData": {"inventory": "AAAA"}}
    )
    with project.daemon():
        eventually(lambda: project.record().status.health == "Unknown")

    assert project.record().damaged


async def test_watches_that_nobody_uses_are_closed_and_open_again_on_demand(project):
    project.commit(config_map("settings"))
    async with open_runtime(project.setup(), lambda event: None) as runtime:
        informers = runtime.cluster(None).ours
        first = await informers.open(CONFIG_MAPS, project.namespace, runtime.api)
        await runtime.cluster(None).close_unused(3600)
        assert not first.lost

        await runtime.cluster(None).close_unused(0)
        assert first.lost
        assert not (await informers.open(CONFIG_MAPS, project.namespace, runtime.api)).lost


def test_no_wait_still_waits_for_an_app_that_another_depends_on(project):
    project.configure("base", {"name": "shop", "dependsOn": ["base"]})
    project.commit(deployment("base", tag="missing"), app="base")
    project.commit(config_map("shop"), app="shop")

    assert [each.outcome for each in asyncio.run(project.sync_all(wait=False, timeout=1))] == ["failed"] * 2
    assert project.get("ConfigMap", "shop") is None
