from gitsync.daemon.polling import Poller
from gitsync.daemon.worker import Worker
from gitsync.state.overview import Overview
from gitsync.sync.engine import open_engine


async def test_another_look_at_the_same_broken_commit_wakes_nobody(project):
    project.repo.commit({"app/objects.yaml": "kind: [unclosed"})
    async with open_engine(project.setup(), lambda event: None) as engine:
        app = engine.settings.apps[0]
        poller = Poller(engine.loader, app, moved=None)
        poller.latest = await engine.loader.refresh(app)
        worker = Worker(engine, Overview(engine.store.shelf, engine.leases), app, poller, lambda: None)
        worker._minds_peers = True  # as with a held prune
        for _ in range(3):
            await worker.follower.look()

        assert engine.bells.of(app.name).rings == 1
