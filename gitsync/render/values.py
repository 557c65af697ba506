"""The values that Helm is given: `valuesFiles`, then `valuesFrom`, then `values`, then `parameters`."""

import asyncio
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from gitsync.config.rendering import Parameter, ValuesFrom
from gitsync.model.errors import ManifestError
from gitsync.model.fields import merged
from gitsync.model.objects import Json
from gitsync.model.yamltext import decode, dump_yaml, load_documents
from gitsync.render.checkout import inside, refusal
from gitsync.render.from_cluster import hide, read_data
from gitsync.render.job import Job, together
from gitsync.render.sops import decrypt, scalars


@dataclass(frozen=True)
class Value:
    content: bytes
    is_committed: bool = False  # as it is, so it is no secret
    target: str = ""  # a path with an index, at which it is set last; else it is a values file
    flag: str = ""  # with which Helm is given the content itself, which is then no secret

    def option(self, file: str) -> str:
        if self.flag:
            return f"{self.flag}={self.target}={self.content.decode()}"
        return f"--set-file={self.target}={file}" if self.target else f"--values={file}"


async def values_for(job: Job, base: str) -> list[Value]:
    """Weakest first. `base` is the app's path, which the values files start from."""
    helm = job.app.helm
    steps = [_from_file(job, base, name) for name in helm.values_files]
    values = await together([*steps, *(_from_cluster(job, each) for each in helm.values_from)])
    inline = [Value(dump_yaml(helm.values).encode())] if helm.values else []
    return [*filter(None, values), *inline, *map(_from_parameter, helm.parameters)]


async def default_values(job: Job, base: str, published: Mapping[str, bytes] | None) -> bytes:
    """What takes the place of the chart's values.yaml."""
    helm, values = job.app.helm, Json()
    for name in helm.default_values_files:
        if published is None:
            found = await _from_file(job, base, name)
            data = found.content if found else b""
        elif (
            data := published.get(posixpath.normpath(name), b"")
        ) == b"" and not helm.ignore_missing_values_files:
            raise refusal("`helm.defaultValuesFiles`", f"the chart has no file {name}", "Check its name.")
        for each in await asyncio.to_thread(_maps_in, job, data, name):
            values = merged(values, each)
    return dump_yaml(values).encode()


def as_helm_sets(text: str) -> Any:
    """`helm --set` knows whole numbers, true, false and null; 1.10 and 007 stay text."""
    words = {"true": True, "false": False, "null": None}
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{,17}", text) else words.get(text.lower(), text)


def _typed(text: str, where: str) -> Any:
    """As Flux reads the value for a `targetPath`."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    text = text.strip("'\"") if is_quoted else text
    is_list = text.startswith("{") and text.endswith("}")
    parts = re.findall(r"(?:^|,)((?:[^,\\]|\\.?)*)", text[1:-1] if is_list else text, re.DOTALL)
    items = [re.sub(r"\\(.)", r"\1", each, flags=re.DOTALL) for each in parts]
    if len(items) > 1 and not is_list:
        raise refusal(where, "its value holds a comma, at which Helm would split it", "Write it as \\,")
    typed = items if is_quoted else list(map(as_helm_sets, items))
    return typed if is_list else typed[0]


def _from_parameter(parameter: Parameter) -> Value:
    """As Argo CD gives it: only a list in braces is split at its commas."""
    text = parameter.value
    text = text if text.startswith("{") and text.endswith("}") else re.sub(r"(?<!\\),", r"\\,", text)
    return Value(
        text.encode(), target=parameter.name, flag="--set-string" if parameter.force_string else "--set"
    )


async def _from_file(job: Job, base: str, name: str) -> Value | None:
    checkout, where = job.checkout, "`helm.valuesFiles`"
    if job.app.helm.ignore_missing_values_files and not await checkout.in_thread(
        checkout.find, inside(base, name, where)
    ):
        return None
    path, committed = await checkout.in_thread(checkout.read_named, base, name, where)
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
        value: Any = data.decode(errors="replace")
        value = _typed(value, where) if source.typed else value
        for _, leaf in scalars([value]) if is_secret else ():
            if not isinstance(leaf, bool | None):
                hide(job, str(leaf))
        if "[" in source.target_path:  # A file would replace the whole list.
            if isinstance(value, str):
                return Value(value.encode() if source.typed else data, target=source.target_path)
            if is_secret and not isinstance(value, bool | None):
                raise refusal(
                    where, "a number or a list cannot be set at an index and stay secret", "Put it in quotes."
                )
            return Value(orjson.dumps(value), target=source.target_path, flag="--set-json")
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
