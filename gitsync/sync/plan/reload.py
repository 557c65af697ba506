"""Rolls a workload's pods when configuration that they read, or an object that they name, changes.

The stamp on the pod template has two parts: a keyed digest of the configuration, and one of the
`restart-on` objects. It moves only for a known change, so turning this on restarts nothing.
"""

from collections.abc import Mapping

from gitsync.cluster import managed_fields
from gitsync.cluster.errors import ApiError
from gitsync.model import marks
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import ObjectId, dig
from gitsync.state.key import differs
from gitsync.sync import kinds
from gitsync.sync.annotations import is_set
from gitsync.sync.desired import Desired
from gitsync.sync.digests import digest, storable
from gitsync.sync.plan.kept_fields import with_live_values
from gitsync.sync.plan.pod_references import configuration_used
from gitsync.sync.round import Round
from gitsync.sync.view.cluster import Reference, reference_to
from gitsync.sync.view.references import look_at

STAMP = ("spec", "template", "metadata", "annotations", marks.RELOAD_DIGEST)


class Reloads:
    def __init__(self, round: Round, objects: Mapping[ObjectId, Desired]) -> None:
        self._round, self._objects = round, objects
        self._seen: dict[ObjectId, Reference | None] = {}

    async def stamped(self) -> dict[ObjectId, Desired]:
        """Only the objects that this changes."""
        found = {}
        for key, each in self._objects.items():
            if key.type in kinds.ROLLING and not each.hook and (self._reloads(each) or each.restart_on):
                try:
                    found[key] = await self._stamp(each)
                except ApiError as error:
                    if error.code != 403:
                        raise
                    cause = f"cannot watch what its pods restart for: {error}"
                    raise ManifestError(
                        [each.problem(cause, "Ask for that right, or turn reloading off")]
                    ) from None
        return found

    def _reloads(self, desired: Desired) -> bool:
        if is_set(desired.body, marks.RELOAD, "false"):
            return False
        return self._round.app.reload or is_set(desired.body, marks.RELOAD)

    async def _stamp(self, desired: Desired) -> Desired:
        round = self._round
        live, entry = round.live.get(desired.resource, desired.id), round.ledger.inventory.get(desired.id)
        stamp = get_field(live.body(), STAMP) if live else ABSENT
        known = (entry.reload if entry else "") or ("" if stamp is ABSENT else str(stamp))
        known_configuration, _, known_targets = known.partition("/")

        configuration = await self._configuration(desired) if self._reloads(desired) else ""
        targets = {key: await self._look(key) for key in desired.restart_on}
        version = (
            self._sealed([(*key, each and each.content) for key, each in targets.items()]) if targets else ""
        )
        # Pods started now would meet the old injector, or none.
        unready = next((key for key, each in targets.items() if each and not each.ready), None)
        if unready and (live is None or differs(known_targets, version)):
            round.restarts_due[desired.id] = unready
            version = known_targets if live else self._sealed("unready")
        if any(each is None for each in targets.values()) and known_targets:
            version = known_targets

        current = f"{configuration}/{version}"
        changed = differs(known_configuration, configuration) or differs(known_targets, version)
        if changed or (live is None and not (entry and entry.uid)):
            stamp = current
        body = with_field(desired.body, STAMP, stamp)
        return desired.with_context(current, body=body, reload=current)

    async def _configuration(self, desired: Desired) -> str:
        values = {}
        for key, used in configuration_used(kinds.pod_spec(desired.body), desired.id.namespace):
            reference = await (self._own(self._objects[key]) if key in self._objects else self._look(key))
            for name, value in (reference.content if reference else {}).items():
                if used in (None, name):
                    values[f"{key}/{name}"] = value
        return self._sealed(values)

    async def _own(self, desired: Desired) -> Reference:
        """As it will be after this sync, so that one commit makes one rollout."""
        if (live := self._round.live.get(desired.resource, desired.id)) is None:
            return reference_to(desired.body)
        body = live.body()
        ours = managed_fields.our_fields(body)
        others = {
            name: value
            for name, value in reference_to(body).content.items()
            if all(dig(ours, section, f"f:{name}") is None for section in ("f:data", "f:binaryData"))
        }
        # A key added to a ConfigMap by hand is drift, and is about to go.
        kept = (
            others
            if desired.id.type == kinds.SECRET or not any(map(self._round.is_hand, live.managers))
            else {}
        )
        return Reference(kept | reference_to(with_live_values(desired, body)[0]).content, True)

    async def _look(self, key: ObjectId) -> Reference | None:
        if key not in self._seen:
            if own := self._objects.get(key):
                live = self._round.live.get(own.resource, key)
                self._seen[key] = reference_to(live.body()) if live else Reference({}, False)
            else:
                self._seen[key] = await look_at(self._round, key)
        return self._seen[key]

    def _sealed(self, value: object) -> str:
        return storable(digest(value), True, self._round.key)
