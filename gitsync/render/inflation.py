"""The charts that a kustomization's `helmCharts` names, put where Kustomize looks before it downloads."""

import asyncio
import re
from dataclasses import replace

from gitsync.model.fields import get_field, with_field
from gitsync.model.objects import Json
from gitsync.render.archive import SCHEMA, reaches_outside, survey, unpack_chart
from gitsync.render.capabilities import capabilities_for
from gitsync.render.charts import load_chart
from gitsync.render.checkout import inside, refusal
from gitsync.render.download import Pinned, download
from gitsync.render.interception import Truth, Usage, intercepted, usage_in
from gitsync.render.job import Job
from gitsync.render.references import Holder, Reference, References, held_inside
from gitsync.render.stand_ins import Seed
from gitsync.render.workspace import Layout
from gitsync.source.listing import join

# These reach Helm's command line, where a leading dash would make them flags.
_NAME = re.compile(r"\w[\w./-]*")


async def add_helm_charts(
    job: Job, references: References, bodies: dict[str, Json], layout: Layout
) -> set[str]:
    """Adds their files to `layout`, and the cluster's version to `bodies`. Returns their folders."""
    charts = [
        (holder, chart)
        for holder in references.kustomizations.values()
        for chart in holder.each("helmcharts")
        if isinstance(chart.value, dict)
    ]
    folders = set()
    for holder, chart in charts:
        folder, files = await _find(job, holder, chart)
        folders.add(folder)
        files = {path: data for path, data in files.items() if not reaches_outside(path, data)}
        facts = await asyncio.to_thread(survey, files, folder)
        if facts.schema_reaches_outside:
            cause = f"a packed dependency has a {SCHEMA} that loads other files"
            raise refusal(holder.where(chart.path), cause, "Render this chart as an app of its own.")
        layout.files = {join(folder, path): data for path, data in files.items()} | layout.files
        if cluster := await capabilities_for(job, files, folder):
            known = {"kubeVersion": cluster.version, "apiVersions": sorted(cluster.api_versions)}
            own = get_field(bodies[holder.file], chart.path)
            bodies[holder.file] = with_field(bodies[holder.file], chart.path, known | own)
    return folders


class Charts:
    """Those in a layout. As under Kustomize anywhere, they are told nothing of a release. It blocks."""

    def __init__(self, layout: Layout, folders: set[str]) -> None:
        self._layout, starts = layout, tuple(join(folder, "") for folder in folders)
        self._files = {
            start: {
                path.removeprefix(start): data
                for path, data in layout.files.items()
                if path.startswith(start)
            }
            for start in starts
        }
        values = {
            f"values/{path}": data for path, data in layout.files.items() if not path.startswith(starts)
        }
        usages = [usage_in(files | values, start) for start, files in self._files.items()]
        self.usage = Usage(
            frozenset().union(*(each.functions for each in usages)),
            frozenset().union(*(each.actions for each in usages)),
        )

    def intercepted(self, seed: Seed | None) -> Layout:
        changed = {
            start + path: data
            for start, files in self._files.items()
            for path, data in intercepted(files, self.usage, Truth(seed=seed)).items()
        }
        return replace(self._layout, files=self._layout.files | changed)


async def _find(job: Job, holder: Holder, chart: Reference) -> tuple[str, dict[str, bytes]]:
    settings = replace(holder, body=chart.value, prefix=chart.path)
    where = holder.where(chart.path)

    def setting(key: str) -> str:
        values = [str(found.value) for found in settings.each(key) if found.value]
        if len(values) > 1 or (values and key in ("name", "releasename") and not _NAME.fullmatch(values[0])):
            raise refusal(
                where, f"this chart's {key} is not valid", "Give it once, in letters, digits and dashes."
            )
        return values[0] if values else ""

    name, version, repository, _ = map(setting, ("name", "version", "repo", "releasename"))
    homes = holder.texts("helmglobals", "charthome")
    if not name or len(homes) > 1:
        raise refusal(where, "a chart needs one name and one chartHome", "Set `name`.")
    home = join(homes[0].value if homes else "charts", f"{name}-{version}" if repository and version else "")
    path = join(home.rstrip("/"), name)
    committed, folder = (inside(holder.directory, each, where) for each in (path, held_inside(path)))
    if found := await job.checkout.in_thread(job.checkout.find, committed):
        return folder, await load_chart(job, found.path)
    if not repository:
        raise refusal(where, f"there is no chart at {committed}", "Commit it, or give `repo` and `version`.")
    archive = await download(job, Pinned(repository, name, version), where)
    files = await asyncio.to_thread(unpack_chart, archive, where)
    job.readable.append(files)
    return folder, files
