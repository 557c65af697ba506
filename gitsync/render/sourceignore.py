"""The files that Flux leaves out of a Git source."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gitsync.model.errors import SourceError
from gitsync.model.yamltext import decode
from gitsync.render.checkout import Checkout, refusal
from gitsync.source.listing import join
from gitsync.source.tree import Tree

SOURCEIGNORE = ".sourceignore"
_ALWAYS = (".gitignore", ".gitmodules", ".gitattributes")
# Flux drops these as soon as the source has one pattern of its own.
_BY_DEFAULT = (
    *(f"*.{suffix}" for suffix in ("jpg", "jpeg", "gif", "png", "wmv", "flv", "tar.gz", "zip")),
    *(".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml"),
    *("cloudbuild.yaml", "codeship-services.yml", "codeship-steps.yml"),
    *(".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
)


class _Pattern(NamedTuple):
    prefix: str  # the folder that it holds in, with its slash
    matches: Callable[[str], bool]
    ignores: bool


def ignored_files(tree: Tree, ignore: str) -> list[str]:
    """The last pattern that matches a file or a folder above it decides; `ignore` comes after the files."""
    files = list(_files(tree, ""))
    lists = sorted(
        path.removesuffix(SOURCEIGNORE) for path in files if path.rpartition("/")[2] == SOURCEIGNORE
    )
    texts = (
        decode(Checkout(tree).read_named(prefix, SOURCEIGNORE, prefix + SOURCEIGNORE)[1]) for prefix in lists
    )
    own = [each for prefix, text in zip(lists, texts, strict=True) for each in _patterns(prefix, text)]
    own += _patterns("", ignore)
    patterns = [*_patterns("", "\n".join(_ALWAYS if own else _ALWAYS + _BY_DEFAULT)), *own]
    last_match = {"": -1}

    def decided_by(path: str) -> int:
        if path not in last_match:
            above = decided_by(path[: path.rstrip("/").rfind("/") + 1])
            later = (n for n in range(len(patterns) - 1, above, -1) if _applies(patterns[n], path))
            last_match[path] = next(later, above)
        return last_match[path]

    return [path for path in files if (number := decided_by(path)) >= 0 and patterns[number].ignores]


def _applies(pattern: _Pattern, path: str) -> bool:
    rest = path.removeprefix(pattern.prefix)
    return bool(rest) and path.startswith(pattern.prefix) and pattern.matches(rest)


def _files(tree: Tree, directory: str) -> Iterator[str]:
    with suppress(SourceError):  # A folder that cannot be listed fails the render that needs it.
        for name, entry in tree.children(directory).items():
            if entry.kind == "directory":
                yield from _files(tree, join(directory, name))
            else:
                yield join(directory, name)


def _patterns(prefix: str, text: str) -> Iterator[_Pattern]:
    from pathspec import GitIgnoreSpec

    for line in text.splitlines():
        if line.strip() and not line.startswith("#"):
            try:
                spec = GitIgnoreSpec.from_lines([line.removeprefix("!")])
            except ValueError as error:
                where = f"{prefix}{SOURCEIGNORE} or `flux.ignore`"
                raise refusal(where, str(error), "Write it as in a .gitignore file.") from None
            yield _Pattern(prefix, spec.match_file, not line.startswith("!"))
