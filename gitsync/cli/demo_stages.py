"""The demo's walk through two stages. After each step, gitsync's word is checked against the cluster."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from gitsync.cli.demo_setup import APP, Repository, own_namespace, running_daemon
from gitsync.cli.demo_tour import (
    BAD_TAG,
    DEPLOYMENTS,
    KUSTOMIZATION,
    NEW_TAG,
    OLD_TAG,
    STEP_SECONDS,
    confirm,
    follow,
    heading,
    things_to_try,
)
from gitsync.cli.lines import BLANK, Span, line, show, terminal_width
from gitsync.cli.records import Where, open_records
from gitsync.cli.stage_view import stage_lines
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import dig
from gitsync.operations.operation import user_of
from gitsync.operations.operator import Operator
from gitsync.state.stages import Awaits
from gitsync.state.views import AppView

SOAK = "3s"


async def walk(folder: Path, kubeconfig: Path, namespace: str, *, once: bool) -> None:
    async def until(holds: Callable[[AppView], object]) -> AppView:
        deadline, said = time.monotonic() + STEP_SECONDS, ""
        async for _ in records.changes():
            daemon.check_alive()
            if (view := records.find(APP)) and view.revision == revision:
                news = next(
                    (
                        f"{each.name} waits for {each.progress.waiting_for}"
                        for each in view.stages
                        if each.progress.waiting_for
                    ),
                    "",
                )
                if news.partition(" on ")[0] not in ("", said.partition(" on ")[0]):
                    show([line(f"gitsync: {(said := news)}", indent=2)])
                if holds(view):
                    return view
            if time.monotonic() > deadline:
                break
        raise GitsyncError(f"the demo got no further: {said}")

    async def check(staging: str | None, prod: str | None) -> None:
        for name, wanted in (("staging", staging), ("prod", prod)):
            web = await records.api.find(DEPLOYMENTS.path(places[name], "web"))
            tag = (
                dig(web, "spec", "template", "spec", "containers")[0]["image"].rpartition(":")[2]
                if web
                else None
            )
            confirm(tag == wanted, f"{name} has {f'nginx {wanted}' if wanted else 'nothing yet'}")

    async def promote(tag: str, earlier: str | None) -> None:
        view = await until(lambda view: view.stages[1].progress.awaits is Awaits.APPROVAL)
        await check(tag, earlier)
        show([line(Span(f"$ gitsync promote {APP} --stage prod", "bold"), indent=2)])
        operator = Operator(records.overview, view, await user_of(records.api), now())
        await operator.promote("prod").carry_out(records.api, namespace)
        await until(lambda view: view.ok and not view.status.message)
        await check(tag, tag)

    def push(title: str, message: str, old: str = "", new: str = "") -> str:
        repository.replace(KUSTOMIZATION, old, new)
        heading(title, pushed := repository.push(message), message)
        return pushed

    repository, places = Repository(folder), {"staging": f"{namespace}-staging", "prod": namespace}
    stages = [
        {"name": "staging", "namespace": places["staging"], "soak": SOAK},
        {"name": "prod", "approval": "manual"},
    ]
    async with AsyncExitStack() as stack:
        records = await stack.enter_async_context(
            open_records(Where(str(kubeconfig), state_namespace=namespace), watch=True)
        )
        for name in places.values():
            await stack.enter_async_context(own_namespace(records.api, name))
        revision = push("A first release", "Open the shop")
        daemon = await stack.enter_async_context(
            running_daemon(folder, repository.url, kubeconfig, namespace, stages=stages)
        )
        show([line("Dashboard: ", Span(daemon.dashboard, "bold cyan"), indent=2, wrap=False)])
        await promote(OLD_TAG, None)
        revision = push("A bad image", "Mistype the image's tag", OLD_TAG, BAD_TAG)
        await until(lambda view: view.stages[0].progress.awaits is Awaits.FIX)
        await check(BAD_TAG, OLD_TAG)
        revision = push("An update", "Upgrade nginx", BAD_TAG, NEW_TAG)
        await promote(NEW_TAG, OLD_TAG)
        show([BLANK, *stage_lines(records.app(APP).stages, terminal_width())])
        if not once:
            show(things_to_try(folder, repository, daemon, kubeconfig, namespace))
            await follow(records, daemon)
