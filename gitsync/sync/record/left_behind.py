"""Apps that have left the configuration. Their objects stay; only `uninstall` deletes them."""

from collections.abc import Callable
from contextlib import suppress

from gitsync.state.record import Record
from gitsync.state.shelf import Conflict
from gitsync.sync.engine import Engine
from gitsync.sync.record.ledger import Ledger, is_claimed


def has_left(engine: Engine, record: Record) -> bool:
    status = record.status
    if engine.loader.may_have(engine.settings.apps, record.name):
        return False
    same_configuration = bool(status.configured_in) and status.configured_in == engine.configured_in
    return status.left_behind or (status.daemon and engine.daemon) or same_configuration


async def mark_left_behind(engine: Engine, is_mine: Callable[[str], bool] = lambda _: True) -> None:
    for record in await engine.store.read_all():
        due = not record.status.left_behind and is_mine(record.name) and has_left(engine, record)
        # A command's copy of the configuration may be older than the daemon's.
        if due and (engine.daemon or not record.status.daemon) and not await is_claimed(engine, record):
            ledger = Ledger(engine, record)
            ledger.status = ledger.status.but(left_behind=True, retry_at=None)
            with suppress(Conflict):  # The other write brings a daemon back here.
                await ledger.save()
