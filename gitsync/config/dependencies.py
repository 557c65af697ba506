"""How the apps in the settings fit together."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from gitsync.config.app import App
from gitsync.config.checks import Fault
from gitsync.config.names import DIR
from gitsync.model.errors import MAX_PROBLEMS_SHOWN


def relation_faults(apps: Mapping[int, App]) -> Iterator[Fault]:
    """Repeated names, unknown dependencies and cycles. `apps` is keyed by position in the file."""
    positions: dict[str, int] = {}
    for index, app in apps.items():
        first = apps[positions.setdefault(app.name, index)]
        # Two patterns may share "{dir}": their directories decide the names.
        distinct = app.is_pattern and (app.repo, app.path) != (first.repo, first.path)
        if first is not app and not distinct:
            yield ("apps", index, "name"), f"an earlier app is also named {app.name}; give each its own name"

    patterns = [name for name in positions if DIR in name]
    needs: dict[str, set[str]] = {name: set() for name in positions}
    unknown = 0
    for index, app in apps.items():
        for place, wanted in enumerate(app.depends_on):
            if wanted in positions:
                needs[app.name].add(wanted)
            elif makers := [name for name in patterns if _makes(name, wanted)]:
                # Among several, only the repository knows which one makes it.
                if len(makers) == 1 and makers != [app.name]:
                    needs[app.name].add(makers[0])
            elif not (app.is_pattern and DIR in wanted and any(_makes(wanted, name) for name in positions)):
                unknown += 1
                near = get_close_matches(wanted, positions, n=1) if unknown <= MAX_PROBLEMS_SHOWN else []
                step = f"did you mean {near[0]}?" if near else "add that app or remove this entry"
                yield ("apps", index, "dependsOn", place), f"no app is named {wanted!r}; {step}"

    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"these apps would wait for each other for ever: {' -> '.join(cycle)}; remove one link"
        yield ("apps", positions[cycle[0]], "dependsOn"), cause


def _makes(template: str, name: str) -> bool:
    return bool(re.fullmatch(".+".join(map(re.escape, template.split(DIR))), name))
