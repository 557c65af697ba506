"""Hooks whose names a chart draws anew, or uses twice."""

import pytest

from tests.render.helpers import chart

RANDOM = "{{ randAlpha 10 | lower }}"


def hook(name, event="pre-upgrade", command="up"):
    metadata = f'{{name: "{name}", annotations: {{helm.sh/hook: {event}}}}}'
    return f"---\napiVersion: batch/v1\nkind: Job\nmetadata: {metadata}\nspec: {{command: {command}}}\n"


def with_hooks(*parts):
    return chart("web") | {"web/templates/hooks.yaml": "".join(parts)}


def jobs(render):
    return [each for each in render.manifests if each.body["kind"] == "Job"]


def names(render):
    return [each.body["metadata"]["name"] for each in jobs(render)]


async def test_steady_names_keep_the_order_and_differ_between_apps(project):
    stems = ["db-1-schema-", "db-2-data-", "db-3-"]
    files = with_hooks(*(hook(stem + RANDOM) for stem in stems))
    mine, theirs = [names(await project.render(files, name=app)) for app in ("one", "two")]
    assert sorted(name[:-6] for name in mine) == stems
    assert set(mine).isdisjoint(theirs)


async def test_a_reference_to_the_hook_follows_its_name(project):
    waiter = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: waiter}\ndata:\n"
    waiter += "  for: job/{{ $name }}\n  lines: |\n    first\n    {{ $name }}\n"
    draw = '{{- $name := print "migrate-" (randAlpha 10 | lower) }}\n'
    render = await project.render(with_hooks(draw, hook("{{ $name }}"), waiter))
    [name] = names(render)
    assert {"for": f"job/{name}", "lines": f"first\n{name}\n"} in [
        each.body.get("data") for each in render.manifests
    ]
    assert render.notices == ()


async def test_names_that_only_their_random_parts_tell_apart_are_left_with_a_notice(project):
    render = await project.render(with_hooks(hook(f"db-{RANDOM}"), hook(f"db-{RANDOM}")))
    assert "gets a new name on every render" in render.notices[0]


async def test_a_twin_that_is_never_applied_is_no_second_draw_and_takes_no_patch(project):
    files = with_hooks(hook("migrate"), hook("migrate", "pre-delete", "down"))
    patch = {"patch": [{"op": "add", "path": "/spec/backoffLimit", "value": 0}], "target": {"kind": "Job"}}
    assert [each.unstable for each in jobs(await project.render(files))] == [(), ()]
    specs = [each.body["spec"] for each in jobs(await project.render(patches=[patch]))]
    assert specs == [{"command": "up", "backoffLimit": 0}, {"command": "down"}]


@pytest.mark.parametrize(
    "stamp",
    [
        "now | unixEpoch",
        "now | date `2006-01-02-15-04-05`",
        "dateInZone `2006-01-02t15-04-05` now `UTC`",
        "dateInZone `060102-150405` now `UTC`",
        "dateInZone `2006.01.02-150405` now `UTC`",
        "dateInZone `02-01-2006-15-04-05` now `UTC`",
        "dateInZone `15-04-05` now `UTC`",
    ],
)
async def test_no_part_of_a_time_stays_in_the_name_and_it_runs_before_a_word(project, stamp):
    render = await project.render(with_hooks(hook("db-{{ " + stamp + " }}"), hook("db-backfill")))
    timed, fixed = sorted(names(render))
    assert (timed[:-6], timed[-6:].isdigit(), fixed, render.notices) == ("db-", True, "db-backfill", ())


async def test_the_number_of_a_step_stays(project):
    given = {
        "a-000001-": RANDOM,
        "a-000002-": "{{ randNumeric 6 }}",
        "b-01-": "{{ now | unixEpoch }}",
        "b-02-": "{{ now | date `2006-01-02-150405` }}",
        "b-03-": "{{ now | date `15-04-05` }}",
        "b-04-": "{{ randNumeric 6 }}",
        "c-1-": "{{ randNumeric 8 }}",
    }
    render = await project.render(with_hooks(*(hook(stem + end) for stem, end in given.items())))
    assert sorted(name[:-6] for name in names(render)) == list(given)


@pytest.mark.parametrize("turn", ["post-upgrade", "pre-upgrade, helm.sh/hook-weight: '5'"])
async def test_a_like_name_in_another_turn_is_no_obstacle(project, turn):
    render = await project.render(with_hooks(hook(f"migrate-{RANDOM}"), hook("migrate-check", turn)))
    assert render.notices == ()


@pytest.mark.parametrize(
    ("drawn", "fixed"), [(f"db-z{RANDOM}", "db-backfill"), ("db-{{ now | unixEpoch }}", "db-0")]
)
async def test_any_other_random_name_is_that_of_the_first_probe(project, drawn, fixed):
    render = await project.render(with_hooks(hook(drawn), hook(fixed), hook(f"seed-{RANDOM}")))
    assert [len(name) for name in names(render) if name.startswith("seed-")] == [len("seed-") + 6]
    assert {"db-zqxlmvbkdrs", "db-1580702706"} & set(names(render)) and render.notices == ()


async def test_hooks_that_never_run_cost_no_other_its_steady_name(project):
    others = hook(f"migrate-{RANDOM}", "pre-rollback"), hook(f"cleanup{RANDOM}", "pre-delete")
    render = await project.render(with_hooks(hook(f"migrate-{RANDOM}"), *others))
    assert sum(name[-6:].isdigit() for name in names(render)) == 1
    assert render.notices == ()


async def test_two_charts_of_one_app_keep_their_hooks_apart(project):
    hooks = {f"{folder}/templates/hook.yaml": hook(f"migrate-{RANDOM}") for folder in "ab"}
    one, other = names(await project.render(chart("a") | chart("b") | hooks))
    assert one != other and one[:-6] == other[:-6] == "migrate-"
