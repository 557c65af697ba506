"""Times `gitsync ui` in Chromium with 1,000 apps and an app of 10,000 objects.

python -m benchmarks.dashboard
"""

import asyncio
import os
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from gitsync.model.status import Health, Outcome, Verdict
from gitsync.sandbox.sandbox import Sandbox
from gitsync.state.inventory import Entry
from gitsync.state.record import Attempt
from tests.dashboard.stage import COMMIT, open_stage
from tests.support.browser import chromium, new_page
from tests.support.cli import running
from tests.support.cluster import Cluster

RUNS = 7
IDLE_SECONDS = 10
APPEARS = """(text) => new Promise((done) => {
  const look = () => document.getElementById("rows").firstElementChild?.textContent.includes(text)
    ? requestAnimationFrame(() => done()) : setTimeout(look, 5);
  look();
})"""


async def timed(label, action):
    seconds = []
    for run in range(RUNS):
        await asyncio.sleep(1)
        started = time.monotonic()
        await action(run)
        seconds.append(time.monotonic() - started)
    print(f"{label}: median {statistics.median(seconds):.2f}s, slowest {max(seconds):.2f}s")


async def idle_cpu(pid):
    def used():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    before = used()
    await asyncio.sleep(IDLE_SECONDS)
    print(f"  server CPU while nothing changes: {(used() - before) / IDLE_SECONDS:.1%} of a core")


async def measure(stage, page, pid, path, change):
    async def load(_):
        await page.goto(stage.url + path)

    async def update(run):
        await change(run, f"cause {run}")
        await page.evaluate(APPEARS, f"cause {run}")

    print(path)
    await timed("  load", load)
    await timed("  from writing a record to its row on the screen", update)
    await timed("  JSON", lambda _: stage.get("/api/v1" + (path.rstrip("/") or "/apps")))
    await idle_cpu(pid)


async def main(cluster):
    async with open_stage(cluster, cluster.new_namespace()) as stage:
        history = (Attempt(commit=COMMIT, started=datetime.now(UTC), outcome=Outcome.HEALTHY),) * 20
        keys = [stage.id("ConfigMap", f"settings-{number}") for number in range(10_000)]
        big = dict.fromkeys(keys, Entry("v1", "configmaps"))
        small = dict.fromkeys(keys[:10], Entry("v1", "configmaps"))
        await asyncio.gather(
            *(stage.record(f"app-{number}", small, history=history) for number in range(999))
        )
        await stage.record("big", big)

        def fail_an_app(run, cause):
            return stage.record(f"app-{900 - run}", small, health=Health.DEGRADED, message=cause)

        def fail_an_object(run, cause):
            return stage.record("big", big, {keys[9000 + run]: Verdict(Health.DEGRADED, cause)})

        with running("ui", "--listen=127.0.0.1:0", cluster=cluster) as ui:
            ui.expect("http://")
            stage.url = ui.out.strip()
            async with chromium() as browser, new_page(browser) as page:
                await measure(stage, page, ui.process.pid, "/", fail_an_app)
                await measure(stage, page, ui.process.pid, "/apps/big", fail_an_object)


if __name__ == "__main__":
    with Sandbox() as sandbox, closing(Cluster(sandbox)) as helper:
        asyncio.run(main(helper))
