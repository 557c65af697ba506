"""What gitsync makes of a tree of apps with no cluster, read inside the test's process."""

import asyncio
from dataclasses import dataclass, field

from gitsync.cli.no_cluster import without_cluster
from gitsync.config.app import App
from gitsync.config.load import parse_settings
from gitsync.engine.setup import Setup
from gitsync.model.errors import GitsyncError
from gitsync.model.yamltext import dump_yaml
from gitsync.render.job import Downloads
from gitsync.render.result import Render


@dataclass
class Found:
    app: App
    declaration: dict | None = None
    made_by: str = ""
    problems: list[str] = field(default_factory=list)
    render: Render | None = None

    @property
    def objects(self):
        assert not self.problems, self.problems
        return [each.body for each in self.render.manifests]


def read_tree(folder, root, offline=False, **settings):
    """By the apps' names. `root` has the settings of the app "root", and `folder` is a place for files."""
    body = {"version": 1, "apps": [{"name": "root", "children": True} | root]} | settings
    config = folder / "gitsync.yaml"
    setup = Setup(parse_settings(dump_yaml(body).encode(), config), config, None)

    async def found_of(session, app):
        trees, found = session.registry.trees, Found(app)
        if child := trees.children.get(app.name):
            found.declaration, found.made_by = child.declaration.body, child.declaration.made_by
            found.problems += map(str, child.problems)
        if contents := trees.contents.get(app.name):
            found.render = contents.render
            found.problems += [str(contents.error)] if contents.error and not found.problems else []
        elif not (found.problems or offline):
            try:
                found.render = await session.render(app)
            except GitsyncError as error:
                found.problems.append(str(error))
        return found

    async def read():
        async with without_cluster(setup, Downloads.NONE if offline else Downloads.ALL) as session:
            return {app.name: await found_of(session, app) for app in await session.select(())}

    return asyncio.run(read())


def by_identity(bodies):
    return {
        (each["apiVersion"], each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in bodies
    }
