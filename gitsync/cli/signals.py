"""Ctrl-C and SIGTERM unwind a command, so that it releases what it holds."""

import os
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Interrupted(SystemExit):
    """Exits as a shell expects. A command that runs until it is stopped suppresses this."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


def _stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def raise_on_signals() -> None:
    def interrupt(number: int, _: object) -> None:
        _ignore_repeats()
        raise Interrupted(number)

    for number in _stop_signals():
        signal.signal(number, interrupt)


def _ignore_repeats() -> None:
    """`timeout` and `make` deliver SIGTERM twice. Only a second Ctrl-C cuts the clean-up short."""
    for number in _stop_signals():
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Like asyncio.run, but a signal cancels the work, waits for its clean-up and raises Interrupted."""
    import asyncio

    received: list[int] = []

    async def supervised() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task

        def cancel(number: int) -> None:
            if not received:
                received.append(number)
                _ignore_repeats()
                task.cancel()

        for number in _stop_signals():
            loop.add_signal_handler(number, cancel, number)
        return await work

    try:
        return asyncio.run(supervised())
    except asyncio.CancelledError:
        if not received:
            raise
        raise Interrupted(received[0]) from None
    finally:
        # Closing the loop put the default handlers back.
        if received:
            _ignore_repeats()
        else:
            raise_on_signals()
