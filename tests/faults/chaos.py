"""Seeded turns of commits, hand edits, broken Git and killed syncs."""

import random
import shutil

from tests.faults.world import APPS, OBJECTS


class Chaos:
    def __init__(self, world, seed):
        self.world, self._random = world, random.Random(seed)

    def change_something(self):
        world, choose = self.world, self._random.choice
        key, app = choose(OBJECTS), choose(APPS)
        changes = {
            (world.put, key, app): 12,
            (world.put, key, app, True): 1,
            (world.drop, key): 6,
            (world.empty, app): 1,
            (world.mend,): 2,
            (world.edit, key): 1,
            (world.delete, key): 1,
            (world.opt_out, key): 0.5,
            (world.impersonate, key, app): 1,
        }
        action, *args = self._random.choices(list(changes), changes.values())[0]
        action(*args)

    def turn(self):
        """A few changes, then a sync that is most often killed."""
        for _ in range(self._random.randint(2, 5)):
            self.change_something()
        apps = self._random.sample(APPS, self._random.randint(1, len(APPS)))
        kill_after = self._random.randint(1, 4 * len(apps)) if self._random.random() < 0.85 else None
        luck, remote = self._random.random(), self.world.project.repo.path
        if luck < 0.05:
            self.damage_the_cache()
        if luck > 0.97:
            remote.rename(remote.with_name("away"))
        self.world.sync_in_a_process(*apps, approve=self._random.random() < 0.5, kill_after=kill_after)
        if luck > 0.97:
            remote.with_name("away").rename(remote)

    def damage_the_cache(self):
        files = sorted(path for path in self.world.cache.rglob("*") if path.is_file())
        for path in self._random.sample(files, min(len(files), 4)):
            path.chmod(0o600)
            path.write_bytes(self._random.randbytes(self._random.choice([0, 40])))
        if self._random.random() < 0.2:
            shutil.rmtree(self.world.cache, ignore_errors=True)
