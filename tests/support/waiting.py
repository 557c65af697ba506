"""Waiting for a condition, so that no test sleeps for a fixed time."""

import asyncio
import inspect
from contextlib import asynccontextmanager

from tenacity import AsyncRetrying, Retrying, retry_if_result, stop_after_delay, wait_exponential


def _policy(condition, timeout):
    def give_up(state):
        code = getattr(condition, "__code__", None)
        what = inspect.getsource(code).strip() if code and code.co_filename.endswith(".py") else condition
        raise AssertionError(f"Still {state.outcome.result()!r} after {timeout}s: {what}")

    return {
        "retry": retry_if_result(lambda value: not value),
        "stop": stop_after_delay(timeout),
        "wait": wait_exponential(multiplier=0.02, exp_base=1.5, max=0.2),
        "retry_error_callback": give_up,
    }


def eventually(condition, timeout=30):
    """The first truthy value of condition(). What it raises is not swallowed."""
    return Retrying(**_policy(condition, timeout))(condition)


async def async_eventually(condition, timeout=30):
    """Leaves the event loop free between tries. condition() may return an awaitable."""

    async def evaluate():
        value = condition()
        return await value if inspect.isawaitable(value) else value

    return await AsyncRetrying(**_policy(condition, timeout))(evaluate)


@asynccontextmanager
async def pending(calls):
    """Starts the calls, checks that none has ended when the block does, and cancels them."""
    tasks = list(map(asyncio.create_task, calls))
    try:
        yield
        assert [task for task in tasks if task.done()] == []
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
