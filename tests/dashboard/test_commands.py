"""The dashboard as `gitsync ui` serves it."""

import signal

import orjson
import pytest

from tests.dashboard.stage import deployment
from tests.support.cli import gitsync, running

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_ui_prints_its_address_serves_what_status_prints_and_stops_cleanly(stage, cluster):
    await stage.record("shop", stage.apply(deployment("web")))
    where = ("--state-namespace", stage.namespace)
    with running("ui", "--listen=127.0.0.1:0", "--allow-host=wall.example", *where, cluster=cluster) as ui:
        ui.expect("http://127.0.0.1:")
        stage.url = ui.out.strip()
        _, text = await stage.get("/api/v1/apps", headers={"Host": "wall.example"})
        assert orjson.loads(text) == gitsync("status", "-o", "json", *where, cluster=cluster).json
        async with stage.stream("/events/shop") as next_message:
            await next_message()
            result = ui.finish(signal.SIGTERM)
    assert (result.code, len(result.err.splitlines())) == (0, 1), result.err


async def test_ui_explains_a_missing_kubeconfig_or_a_denial_in_one_line(cluster, namespace, tmp_path):
    for kubeconfig, words in (
        (tmp_path / "absent", "absent"),
        (
            cluster.kubeconfig_for(namespace, "nobody"),
            f"not allowed to read configmaps in namespace {namespace}",
        ),
    ):
        result = gitsync("ui", "--listen=127.0.0.1:0", "--kubeconfig", kubeconfig)
        [line] = result.err.splitlines()
        assert (result.code != 0, result.out, words in line) == (True, "", True), line
