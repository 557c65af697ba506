import asyncio
import sys

import pytest

from gitsync.render import workspace
from tests.render.helpers import Link, config_map, encoded
from tests.support.waiting import async_eventually

MAIN = """\
local map = import 'map.libsonnet';
[map(name, std.extVar('colour')) for name in ['a', 'b']]
"""
LIBRARY = "function(name, c) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: {colour: c}}"
JSONNET = """\
import _jsonnet, os
print(_jsonnet.evaluate_file("main.jsonnet", jpathdir="vendor", ext_vars={"colour": os.environ["colour"]}))
"""


def command(*argv, **settings):
    return {"command": argv, "trusted": True, **settings}


def shell(script, **settings):
    return command("sh", "-c", script, **settings)


async def test_jsonnet_renders_again_only_when_its_inputs_change(project):
    jsonnet = command(sys.executable, "-c", JSONNET, env={"colour": "red"})
    app = {"path": "app", "renderer": jsonnet | {"inputs": ["lib"]}}
    files = {"app/main.jsonnet": MAIN, "lib/map.libsonnet": LIBRARY, "app/vendor": Link("../lib")}
    assert await project.bodies(files, **app) == [
        config_map("a", colour="red"),
        config_map("b", colour="red"),
    ]
    await project.render({"README.md": "other"}, **app)
    assert len(project.renders) == 1
    message = await project.error({"lib/map.libsonnet": "error 'no maps today'"}, **app)
    assert message.startswith("app: python") and "RUNTIME ERROR: no maps today" in message


async def test_a_script_sees_a_copy_and_none_of_our_environment(project, monkeypatch):
    monkeypatch.setenv("DAEMON_TOKEN", "private")
    text = encoded(config_map(seen="$GITSYNC_APP $GITSYNC_NAMESPACE ${DAEMON_TOKEN-none} $(cat ../top)"))
    project.write({"app/render.sh": b"#!/bin/sh\ntouch made\ncat <<END\n" + text + b"END\n", "top": "top"})
    (project.path / "app/render.sh").chmod(0o755)
    data = await project.data(path="app", namespace="prod", renderer=command("./render.sh"))
    assert data == {"seen": "shop prod none top"}
    assert not (project.path / "app/made").exists()


async def test_a_command_must_be_trusted(project, tmp_path):
    message = await project.error(renderer=command("touch", str(tmp_path / "ran"), trusted=False))
    assert "set `renderer.trusted: true`" in message and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("printed", ["", "null", "{}", "# items: []", '{"settings": {"items": []}}', "done"])
async def test_printing_no_objects_is_an_error(project, printed):
    assert (await project.error(renderer=command("echo", printed))).startswith(".: echo printed ")


@pytest.mark.parametrize("printed", ["[ ]", '{"apiVersion": "v1", "kind": "List", "items": []}'])
async def test_an_empty_list_means_none(project, printed):
    render = await project.render(renderer=command("echo", printed))
    assert (render.manifests, render.notices) == ((), ())


async def test_a_command_that_fails_or_passes_a_limit_is_explained(project, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_BYTES", 10_000)
    for renderer, message in [
        (command("sleep", "60", timeout=0.1), "sleep was stopped after 0.1s"),
        (command("yes"), "yes was stopped for writing more than 10,000 bytes"),
        (command("no-such-program"), "The program no-such-program was not found"),
        (shell("echo []; exit 3"), "sh failed: it exited with status 3 and no message"),
        (shell("kill -9 $$"), "sh was killed by signal 9"),
        (shell("echo 'a: b: c'"), "the output of sh:1: this is not valid YAML"),
    ]:
        assert message in await project.error(renderer=renderer)


async def test_a_render_ends_when_its_last_caller_is_cancelled(project, tmp_path):
    log = tmp_path / "started"
    renderer = shell(f"pwd >> {log}; sleep 60")
    first, second = (asyncio.create_task(project.render(renderer=renderer)) for _ in range(2))
    await async_eventually(lambda: log.exists() and log.read_text())
    for task, folders in [(first, 1), (second, 0)]:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        assert len(list((tmp_path / "disk").iterdir())) == folders
    assert len(log.read_text().splitlines()) == 1


@pytest.mark.parametrize("argv", [["./gen.sh"], ["sh", "gen.sh"], ["sh", "-c", "cd . && ./gen.sh"]])
async def test_a_script_that_fails_with_windows_line_endings_is_named(project, argv):
    project.write({"app/gen.sh": "#!/bin/sh\r\nset -e\r\necho []\r\n"})
    (project.path / "app/gen.sh").chmod(0o755)
    message = await project.error(path="app", renderer=command(*argv))
    assert "app/gen.sh has CRLF line endings. Save it with LF" in message
