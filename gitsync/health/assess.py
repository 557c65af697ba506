"""One object to one verdict."""

from collections.abc import Sequence
from dataclasses import replace

from gitsync.health import builtin
from gitsync.health.conventions import by_convention
from gitsync.health.generations import lagging
from gitsync.health.operators import by_operator
from gitsync.health.reading import MAX_MESSAGE, healthy, quote, suspended, type_of
from gitsync.health.rules import Rule, judge, rule_from_annotations
from gitsync.health.schema import KindHints
from gitsync.model.objects import RUN_ONCE, Json, dig
from gitsync.model.status import Health, Verdict


def assess(
    body: Json,
    *,
    rule: Rule | Sequence[Rule] | None = None,
    hints: KindHints | None = None,
    lazy_storage: bool | None = None,
) -> Verdict:
    """`rule` is the app's, or several in order. `lazy_storage`: a claim's class waits for a consumer."""
    rules = [rule] if isinstance(rule, Rule) else rule or ()
    verdict = _by_statement(body, rules, hints) or _by_kind(body, hints, lazy_storage)
    return replace(verdict, message=quote(verdict.message, MAX_MESSAGE))


def needs_hints(group: str, kind: str) -> bool:
    """Whether the kind may come from a CRD."""
    return group not in builtin.GROUPS


def is_passive(group: str, kind: str) -> bool:
    """Healthy by existing, unless a rule is given for it or it is being deleted."""
    return group in builtin.GROUPS and (group, kind) not in builtin.CHECKS


def _by_statement(body: Json, rules: Sequence[Rule], hints: KindHints | None) -> Verdict | None:
    if dig(body, "metadata", "deletionTimestamp"):
        return builtin.terminating(body)
    own = None if type_of(body) == builtin.CRD else rule_from_annotations(body)
    for stated in (own, *rules, hints.rule if hints else None):
        if stated and (verdict := judge(stated, body)):
            return lagging(body) or (verdict if verdict.ready else _ended_badly(body) or verdict)
    return None


def _ended_badly(body: Json) -> Verdict | None:
    """A Job or Pod that has failed will never meet its rule."""
    kind = type_of(body)
    verdict = builtin.CHECKS[kind](body) if kind in RUN_ONCE else None
    return verdict if verdict and verdict.final else None


def _by_kind(body: Json, hints: KindHints | None, lazy_storage: bool | None) -> Verdict:
    group, kind = type_of(body)
    if (group, kind) == builtin.CLAIM:
        return builtin.claim(body, lazy_storage)
    if check := builtin.CHECKS.get((group, kind)):
        return lagging(body) or check(body)
    if group in builtin.GROUPS:
        return healthy()
    # Before the generation: a suspended object's controller may never look at it again.
    for switch in ("suspend", "suspended", "paused"):
        if dig(body, "spec", switch) is True:
            return suspended(f"Its controller is told to leave it alone (spec.{switch})")
    verdict = by_operator(body, hints) or by_convention(body, hints)
    behind = lagging(body)
    if behind and verdict.health is Health.DEGRADED:
        # Some operators record a generation only once it works, so this may be why they have not.
        return replace(behind, message=f"{behind.message}. Its last report: {verdict.message}")
    return behind or verdict
