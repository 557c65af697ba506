"""The values that Helm is given: `valuesFiles`, then `valuesFrom`, then `values`."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

from gitsync.config.rendering import ValuesFrom
from gitsync.model.errors import ManifestError
from gitsync.model.yamltext import decode, dump_yaml, load_documents
from gitsync.render.checkout import refusal
from gitsync.render.from_cluster import hide, read_data
from gitsync.render.job import Job, together
from gitsync.render.sops import decrypt, scalars


@dataclass(frozen=True)
class Value:
    content: bytes
    is_committed: bool = False  # as it is, so it is no secret
    target: str = ""  # a path with an index, at which it is set last; else it is a values file

    def option(self, file: str) -> str:
        return f"--set-file={self.target}={file}" if self.target else f"--values={file}"


async def values_for(job: Job, base: str) -> list[Value]:
    """Weakest first. `base` is the app's path, which the values files start from."""
    helm = job.app.helm
    steps = [_from_file(job, base, name) for name in helm.values_files]
    values = await together([*steps, *(_from_cluster(job, each) for each in helm.values_from)])
    return [*filter(None, values), *([Value(dump_yaml(helm.values).encode())] if helm.values else ())]


async def _from_file(job: Job, base: str, name: str) -> Value | None:
    path, committed = await job.checkout.in_thread(job.checkout.read_named, base, name, "`helm.valuesFiles`")
    job.readable.append({path: committed})
    data = await decrypt(job, path, committed)
    await asyncio.to_thread(_maps_in, job, data, path)
    return Value(decode(data).encode(), is_committed=data is committed)


async def _from_cluster(job: Job, source: ValuesFrom) -> Value | None:
    data = (await read_data(job, source, "helm.valuesFrom", source.key)).get(source.key)
    if data is None:
        return None
    where, is_secret = f"the key {source.key} of {source.kind} {source.name}", source.kind == "Secret"
    if source.target_path:
        if is_secret:
            hide(job, data.decode(errors="replace"))
        if "[" in source.target_path:  # A file would replace the whole list.
            return Value(data, target=source.target_path)
        value: Any = data.decode(errors="replace")
        for key in reversed(re.split(r"(?<!\\)\.", source.target_path)):
            value = {key.replace("\\.", "."): value}
        return Value(dump_yaml(value).encode())
    try:
        maps = await asyncio.to_thread(_maps_in, job, data, where)
    except ManifestError:
        if not is_secret:
            raise
        raise refusal(where, "it is not a map in YAML", "Correct it, or give a `targetPath`.") from None
    for _, leaf in scalars(maps) if is_secret else ():
        if not isinstance(leaf, bool | None):
            hide(job, str(leaf))
    return Value(decode(data).encode())


def _maps_in(job: Job, data: bytes, path: str) -> list[Any]:
    documents = load_documents(data, path)
    for document in documents:
        job.notices += document.warnings
        if not isinstance(document.value, dict):
            raise refusal(f"{path}:{document.line}", "values must be a map", "Write `key: value` lines.")
    return [document.value for document in documents]
