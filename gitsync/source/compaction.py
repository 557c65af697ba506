"""Keeps a cache small. `git gc` cannot: it never drops what a filtered fetch brought."""

import time
from collections.abc import Collection

from gitsync.source.cache import HISTORY, Cache
from gitsync.source.process import Job

MAX_PACKS = 40
UNUSED_TIP_SECONDS = 7 * 86400


def is_due(cache: Cache) -> bool:
    return sum(1 for _ in cache.packs.glob("*.pack")) > MAX_PACKS


def compact(job: Job, cache: Cache, recent: Collection[str]) -> None:
    """Leaves one pack, with the recent history of each tip and of the `recent` commits."""
    for tip in cache.tips.iterdir():
        if time.time() - tip.stat().st_mtime > UNUSED_TIP_SECONDS:
            tip.unlink()
    named = _lines([*recent, *(tip.read_text(errors="replace").strip() for tip in cache.tips.iterdir())])
    walk = ("rev-list", "--ignore-missing", "--stdin")
    roots = job.git(cache.path, *walk, "--no-walk", stdin=named).decode().split()
    rows = map(str.split, job.git(cache.path, *walk, "--parents", stdin=named).decode().splitlines())
    parents = {commit: rest for commit, *rest in rows}

    kept, level = set(roots), set(roots)
    for _ in range(HISTORY - 1):
        level = {parent for commit in level for parent in parents[commit]} - kept
        kept |= level
    shallow = cache.path / "shallow"
    was_cut = set(shallow.read_text(errors="replace").split()) if shallow.exists() else set()
    if cut := [commit for commit in kept if commit in was_cut or not kept.issuperset(parents[commit])]:
        draft = shallow.with_suffix(".lock")
        draft.write_bytes(_lines(cut))
        draft.replace(shallow)
    else:
        shallow.unlink(missing_ok=True)

    packing = ("pack-objects", "--quiet", "--revs", "--all", "--missing=allow-any", "--delta-base-offset")
    made = job.git(cache.path, *packing, "--threads=1", str(cache.packs / "pack"), stdin=_lines(roots))
    names = {f"pack-{digest}" for digest in made.decode().split()}
    for name in names:
        (cache.packs / f"{name}.promisor").touch()
    for file in sorted(cache.packs.iterdir()):
        if file.stem not in names:
            file.unlink()


def _lines(ids: Collection[str]) -> bytes:
    return "".join(f"{object_id}\n" for object_id in ids).encode()
