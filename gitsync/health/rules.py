"""Readiness as a user or a CRD's author states it, in CEL."""

from dataclasses import dataclass

from gitsync.health.expressions import MissingField, compile_expression
from gitsync.health.reading import because, conditions, degraded, healthy, progressing, quote, text
from gitsync.model import marks
from gitsync.model.objects import Json, dig
from gitsync.model.status import Health, Verdict

MAX_SHOWN = 160


@dataclass(frozen=True)
class Rule:
    ready_when: str | None = None
    failed_when: str | None = None


def rule_from_annotations(body: Json) -> Rule | None:
    """On a CRD the rule is for its resources, not for the CRD itself."""
    ready, failed = (
        text(body, "metadata", "annotations", name).strip() or None
        for name in (marks.READY_WHEN, marks.FAILED_WHEN)
    )
    return Rule(ready, failed) if ready or failed else None


def check_rule(rule: Rule) -> None:
    """Raises ValueError for an expression that does not compile or is past a limit."""
    for name, source in (("ready-when", rule.ready_when), ("failed-when", rule.failed_when)):
        try:
            if source:
                compile_expression(source)
        except ValueError as error:
            raise ValueError(_complaint(name, source, error)) from error


def judge(rule: Rule, body: Json) -> Verdict | None:
    """None where the rule only says what failure is, and the object has not failed."""
    return _judge_failure(rule.failed_when, body) or _judge_readiness(rule.ready_when, body)


def _judge_failure(source: str | None, body: Json) -> Verdict | None:
    try:
        if source and compile_expression(source).holds(body):
            summary = f"Its failed-when rule `{quote(source, MAX_SHOWN)}` is true"
            return degraded(because(summary, own_words(body)), final=True)
    except MissingField:
        pass
    except ValueError as error:
        return Verdict(Health.UNKNOWN, _complaint("failed-when", source, error))
    return None


def _judge_readiness(source: str | None, body: Json) -> Verdict | None:
    if not source:
        return None
    waiting = f"Waiting until `{quote(source, MAX_SHOWN)}`"
    try:
        if compile_expression(source).holds(body):
            return healthy("Its ready-when rule is true")
    except MissingField as field:
        return progressing(f"{waiting}: {field} is not there yet")
    except ValueError as error:
        return Verdict(Health.UNKNOWN, _complaint("ready-when", source, error))
    return progressing(because(waiting, own_words(body)))


def _complaint(name: str, source: str | None, error: ValueError) -> str:
    return f"The {name} rule `{quote(source or '', MAX_SHOWN)}` {error}. Correct the expression"


def own_words(body: Json) -> str:
    """What the controller says about the object, if anything."""
    ready = conditions(dig(body, "status")).get("Ready")
    return text(body, "status", "message") or (ready.detail if ready and not ready.true else "")
