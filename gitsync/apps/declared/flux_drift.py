"""Which changes in the cluster Flux leaves alone."""

import re
from itertools import product
from math import prod

from gitsync.apps.declared.draft import Draft, target_of
from gitsync.apps.declared.resource import Part
from gitsync.model import globs

_LIKE_A_GLOB = re.compile(r"\^?((?:[\w()|-]|\.\*?|\\\.)*)\$?")
_NO_REPAIR = {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}


def take_drift_detection(draft: Draft, detection: Part) -> None:
    """Unless asked to, Flux leaves changes to a release's objects alone."""
    if not detection.take_if("mode", "enabled"):
        detection.take_if("mode", "warn", "disabled")
        detection.take("ignore", list[object]())  # Carried over, they would keep commits out as well.
        draft.set(drift="report")
        return
    for rule in detection.each("ignore"):
        target = target_of(rule)
        if rule.take_if("paths", [""]) and "namespace" not in target:  # The whole object.
            patch = {
                "apiVersion": "v1",
                "kind": "Any",
                "metadata": {"name": "any", "annotations": _NO_REPAIR},
            }
            draft.add("patches", [{"patch": patch, "target": target or {"kind": ".*"}}])
        else:
            take_ignored_fields(draft, rule)


def take_ignored_fields(draft: Draft, rule: Part) -> None:
    paths = rule.take_texts("paths")
    target = {key: _as_globs(value) for key, value in target_of(rule).items() if key != "version"}
    has_selector = any(key.endswith("Selector") for key in target)
    if has_selector or not paths or not 0 < prod(map(len, target.values())) <= globs.MAX_ALTERNATIVES:
        draft.doubt(
            rule, "", "name the fields, and name the objects with no selector and no more than .* and |"
        )
    else:
        draft.add(
            "ignore",
            [dict(zip(target, each, strict=True)) | {"paths": paths} for each in product(*target.values())],
        )


def _as_globs(expression: str) -> list[str]:
    """Empty for a regular expression that says more than globs can."""
    if not (found := _LIKE_A_GLOB.fullmatch(expression)):
        return []
    text = found[1].replace(".*", "*").translate(str.maketrans("(|)", "{,}", "\\"))
    try:
        written_out = globs.alternatives(f"{{{text}}}")
    except ValueError:
        return []
    return [] if re.search("[{,}]", "".join(written_out)) else list(dict.fromkeys(written_out))
