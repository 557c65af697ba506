"""What a CRD says about the health of its resources."""

from dataclasses import dataclass

from gitsync.health.reading import entries, mapping
from gitsync.health.rules import Rule, rule_from_annotations
from gitsync.model.objects import Json


@dataclass(frozen=True)
class KindHints:
    # The schema has `status.conditions` itself, so a resource without any has not been looked at yet.
    declares_conditions: bool = False
    rule: Rule | None = None


def hints_from_crd(crd: Json, version: str) -> KindHints:
    """A version that the CRD does not list is read as its stored one."""
    versions = entries(crd, "spec", "versions")
    named = [each for each in versions if each.get("name") == version]
    chosen = next(iter(named or [each for each in versions if each.get("storage")]), None)
    fields = mapping(chosen, "schema", "openAPIV3Schema", "properties", "status", "properties")
    return KindHints("conditions" in fields, rule_from_annotations(crd))
