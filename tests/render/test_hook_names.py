"""Hooks whose names a chart draws anew, or uses twice."""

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
    waiter = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: waiter}\ndata: {for: job/{{ $name }} }\n"
    draw = '{{- $name := print "migrate-" (randAlpha 10 | lower) }}\n'
    render = await project.render(with_hooks(draw, hook("{{ $name }}"), waiter))
    [name] = names(render)
    assert {"for": f"job/{name}"} in [each.body.get("data") for each in render.manifests]
    assert render.notices == ()


async def test_names_that_only_their_random_parts_tell_apart_are_left_with_a_notice(project):
    for given in ([f"db-z{RANDOM}", f"db-a{RANDOM}"], [f"db-{RANDOM}-schema"]):
        render = await project.render(with_hooks(*map(hook, given)))
        assert "gets a new name on every render" in render.notices[0]


async def test_a_twin_that_is_never_applied_is_no_second_draw_and_takes_no_patch(project):
    files = with_hooks(hook("migrate"), hook("migrate", "pre-delete", "down"))
    patch = {"patch": [{"op": "add", "path": "/spec/backoffLimit", "value": 0}], "target": {"kind": "Job"}}
    assert [each.unstable for each in jobs(await project.render(files))] == [(), ()]
    specs = [each.body["spec"] for each in jobs(await project.render(patches=[patch]))]
    assert specs == [{"command": "up", "backoffLimit": 0}, {"command": "down"}]
