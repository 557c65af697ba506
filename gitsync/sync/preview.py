"""`gitsync diff`: what a sync would do. It shares the sync's every step up to the first write."""

from gitsync.config.app import App
from gitsync.model.changes import Preview
from gitsync.model.redact import masking
from gitsync.sync.engine import Engine
from gitsync.sync.examine import examine
from gitsync.sync.prepare.revision import Revision, Revisions
from gitsync.sync.record.ledger import Ledger
from gitsync.sync.round import Round
from gitsync.sync.setup import SyncOptions


async def preview(engine: Engine, app: App, adopt: bool = False) -> Preview:
    with masking(engine.loader.renderer.masks(app.name)):
        revision = await Revisions(engine, read_only=True).at(app, await engine.loader.fetch(app))
        return await preview_revision(engine, app, revision, SyncOptions(adopt=adopt))


async def preview_revision(engine: Engine, app: App, revision: Revision, options: SyncOptions) -> Preview:
    ledger = Ledger(engine, await engine.store.read(app.name))
    round = Round(engine, app, await engine.destination(app), ledger, options)
    for notice in revision.desired.notices:
        round.notice(notice)
    for key in revision.desired.unavailable:
        round.notice(f"{key} cannot be compared: the API {key.group} does not answer")
    try:
        findings = await examine(round, revision)
    finally:
        round.close()
    hold = ledger.status.hold
    changes = tuple(findings.changes())
    return Preview(
        app.name, revision.commit.revision, changes, findings.unchanged, hold.reason if hold else ""
    )
