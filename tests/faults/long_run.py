"""`make faults`: hundreds of kills and thousands of faults. Its name keeps it out of the suite."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.chaos import Chaos
from tests.faults.world import new_world

WORLDS = 4
KILLS, FAULTS = 200, 2000
TURNS_BETWEEN_CHECKS = 8


def run_world(cluster, seed):
    with new_world(cluster, rate=0.25, seed=seed, stall_seconds=0.5) as world:
        chaos, leaked, syncs = Chaos(world, seed), [], 0
        while world.kills < KILLS / WORLDS or world.proxy.faults.total() < FAULTS / WORLDS:
            for _ in range(TURNS_BETWEEN_CHECKS):
                chaos.turn()
            syncs += TURNS_BETWEEN_CHECKS
            leaked += world.converge()
            print(f"seed {seed}: {world.kills} kills, {world.proxy.faults.total()} faults", flush=True)
        for problem in (*world.wrong_deletions, *leaked):
            print(f"seed {seed}: {problem}")
        return Counter(
            syncs=syncs,
            kills=world.kills,
            faults=world.proxy.faults.total(),
            deletions=world.deletions,
            wrong=len(world.wrong_deletions),
            leaked=len(leaked),
        )


@pytest.mark.timeout(3600)
def test_a_long_run_deletes_nothing_wrongly_and_leaks_nothing(cluster):
    started = time.monotonic()
    with ThreadPoolExecutor(WORLDS) as threads:
        total = sum(threads.map(lambda seed: run_world(cluster, seed), range(WORLDS)), Counter())
    print(
        f"{total['syncs']} syncs in {(time.monotonic() - started) / 60:.0f} minutes: {total['kills']} kills, "
        f"{total['faults']} injected faults, {total['deletions']} deletions, "
        f"{total['wrong']} of them wrong, {total['leaked']} leaked objects"
    )
    assert (total["wrong"], total["leaked"]) == (0, 0)
    assert total["deletions"] > 0
