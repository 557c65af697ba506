import asyncio

from gitsync.controller.queue import WorkQueue


class Worker:
    """Each run lasts until the test answers it."""

    def __init__(self):
        self.runs = asyncio.Queue()
        self.queue = WorkQueue(self.work)

    async def work(self, key):
        answer = asyncio.get_running_loop().create_future()
        self.runs.put_nowait((key, answer))
        return await answer

    async def next_run(self, expected):
        async with asyncio.timeout(10):
            key, answer = await self.runs.get()
        assert key == expected
        return answer


async def test_a_burst_during_a_run_gives_one_more_and_other_keys_go_on():
    worker = Worker()
    worker.queue.add("slow")
    first = await worker.next_run("slow")
    for _ in range(5):
        worker.queue.add("slow")
    worker.queue.add("other")
    (await worker.next_run("other")).set_result(None)
    first.set_result(None)
    (await worker.next_run("slow")).set_result(None)
    worker.queue.add("last", 0.05)
    await worker.next_run("last")
    await worker.queue.close()


async def test_work_comes_back_when_it_asks_to_after_an_error_and_sooner_for_an_event(caplog):
    worker = Worker()
    worker.queue.add("app")
    (await worker.next_run("app")).set_result(0)
    (await worker.next_run("app")).set_exception(KeyError("a fault"))
    (await worker.next_run("app")).set_result(3600)
    worker.queue.add("app")
    await worker.next_run("app")
    assert "an internal error; trying again" in caplog.text
    await worker.queue.close()


async def test_a_forgotten_key_is_cancelled_and_does_not_return():
    worker = Worker()
    worker.queue.add("app")
    run = await worker.next_run("app")
    worker.queue.add("app")
    await worker.queue.forget("app")
    assert run.cancelled()
    assert worker.queue.is_idle()
