import asyncio
import random
from collections import Counter

import pytest

from gitsync.tools.limits import HostLimits


@pytest.mark.parametrize("seed", range(5))
async def test_every_host_runs_and_the_total_is_bounded(seed):
    limits, choose = HostLimits(per_host=3, shared=4), random.Random(seed)
    running, tasks = Counter(), {}

    async def hang(host):
        async with limits.slot(host):
            running[host] += 1
            try:
                await asyncio.Event().wait()
            finally:
                running[host] -= 1

    for step in range(300):
        if tasks and choose.random() < (0.35 if step < 150 else 0.7):
            del tasks[task := choose.choice(list(tasks))]
            task.cancel()
        else:
            host = choose.choice("aaabbcd")
            tasks[asyncio.create_task(hang(host))] = host
        for _ in range(6):
            await asyncio.sleep(0)
        wanted = Counter(tasks.values())
        assert all(1 <= running[host] <= 3 for host in wanted)
        borrowed = sum(min(count, 3) - 1 for count in wanted.values())
        assert running.total() == len(wanted) + min(borrowed, 4)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
