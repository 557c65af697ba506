"""Rolls a workload's pods when configuration that they read, or an object that they name, changes.

The stamp on the pod template has two parts: a keyed digest of the configuration, and one for each
`restart-on` object. It moves only for a known change, so turning this on or off restarts nothing.
"""

from collections.abc import Mapping

from gitsync.cluster import managed_fields
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.annotations import is_set
from gitsync.engine.assess.verdicts import assessed
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.digests import digest, storable
from gitsync.engine.observe.outsiders import Reference, content_of, reference_to
from gitsync.engine.plan.kept_fields import with_live_values
from gitsync.engine.plan.order import may_come_after
from gitsync.engine.plan.pod_references import configuration_used
from gitsync.engine.policies import Policy, wish_for
from gitsync.model import marks
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import ObjectId, dig
from gitsync.state import layout
from gitsync.state.inventory import Inventory
from gitsync.state.key import differs

STAMP = ("spec", "template", "metadata", "annotations", marks.RELOAD_DIGEST)
# One of the app's own objects that is not in the cluster yet.
_TO_COME = Reference({})
# In place of the digest of an object that has never been seen.
_UNSEEN = "-"


class Reloads:
    def __init__(
        self, ctx: Context, objects: Mapping[ObjectId, Desired], inventory: Inventory, installed: bool
    ) -> None:
        self._ctx, self._objects, self._inventory, self._installed = ctx, objects, inventory, installed
        # The workloads whose pods have yet to restart, each with what they wait for.
        self.restarts_due: dict[ObjectId, ObjectId] = {}
        self.notices: list[str] = []
        self._seen: dict[ObjectId, Reference | None] = {}

    async def stamped(self) -> dict[ObjectId, Desired]:
        """Only the objects that this changes."""
        return {key: await self.stamp(each) for key, each in self._objects.items() if self._has_stamp(each)}

    async def stamp(self, desired: Desired) -> Desired:
        try:
            return await self._stamp(desired)
        except ApiError as error:
            if error.code != 403:
                raise
            cause = f"cannot watch what its pods restart for: {error}"
            raise ManifestError(
                [desired.problem(cause, "Ask for that right, or turn reloading off")]
            ) from None

    def _has_stamp(self, desired: Desired) -> bool:
        if desired.id.type not in kinds.ROLLING or desired.hook or not kinds.pod_spec(desired.body):
            return False
        entry = self._inventory.get(desired.id)
        return self._reloads(desired) or bool(desired.restart_on or (entry and entry.reload))

    def _reloads(self, desired: Desired) -> bool:
        if is_set(desired.body, marks.RELOAD, "false"):
            return False
        return self._ctx.app.reload or is_set(desired.body, marks.RELOAD)

    async def _stamp(self, desired: Desired) -> Desired:
        ctx = self._ctx
        live, entry = ctx.live.get(desired.resource, desired.id), self._inventory.get(desired.id)
        stamp = get_field(live.body(), STAMP) if live else ABSENT
        known = (entry.reload if entry else "") or ("" if stamp is ABSENT else str(stamp))
        known_configuration, _, known_targets = known.partition("/")

        self.restarts_due.pop(desired.id, None)
        if await self._is_joint_digest(desired, known_targets):
            known_targets = ""
        targets = await self._targets(desired, known_targets, exists=live is not None)
        configuration = await self._configuration(desired, known_configuration)
        current = f"{configuration}/{targets}"
        changed = differs(known_configuration, configuration) or _has_new_version(known_targets, targets)
        if changed or (live is None and not (entry and entry.uid)):
            stamp = current
        return desired.with_context(current, body=with_field(desired.body, STAMP, stamp), reload=current)

    async def _is_joint_digest(self, desired: Desired, known: str) -> bool:
        """Older records hold one digest for all the targets. While that is current, nothing has changed."""
        targets = await self._named_by(desired)
        if len(targets) < 2 or "," in known:
            return False
        return known == self._sealed([(*key, each and each.content) for key, each in targets.items()])

    async def _named_by(self, desired: Desired) -> dict[ObjectId, Reference | None]:
        # Kustomize's commonAnnotations make the target name itself.
        return {key: await self._look(key) for key in desired.restart_on if key != desired.id}

    async def _targets(self, desired: Desired, known: str, exists: bool) -> str:
        targets = await self._named_by(desired)
        if not targets:
            return ""
        before = (
            known.split(",") if known and known.count(",") + 1 == len(targets) else [_UNSEEN] * len(targets)
        )
        # One that is gone keeps its last version, so that it restarts nothing and hides no other.
        version = ",".join(
            self._sealed([(*key, each.content)]) if each else last
            for (key, each), last in zip(targets.items(), before, strict=True)
        )
        for key in (key for key, each in targets.items() if each is None):
            self.notices.append(
                f"{desired.id} restarts on {key}, which does not exist. Check {marks.RESTART_ON}"
            )
        if not exists or _has_new_version(known, version):
            for key, each in targets.items():
                # Pods started now would meet the old injector, or none.
                if each and not await self._is_ready(key, each):
                    self.restarts_due[desired.id] = key
                    return known if exists else self._sealed("unready")
        return version

    async def _is_ready(self, key: ObjectId, reference: Reference) -> bool:
        resource = self._ctx.cluster.discovery.find(key.group, key.kind)
        if resource and reference.live:
            return (await assessed(self._ctx, key, resource, reference.live)).ready
        return reference is not _TO_COME

    async def _configuration(self, desired: Desired, known: str) -> str:
        if not self._reloads(desired):
            return ""
        values: dict[str, str] = {}
        for use in configuration_used(kinds.pod_spec(desired.body), desired.id.namespace):
            content = await self._content(use.object, desired)
            missing = content is None or (use.key is not None and use.key not in content)
            if missing and not use.optional:
                # No new pod could start, so those that run are left alone.
                if known:
                    self.restarts_due[desired.id] = use.object
                return known
            values |= {
                f"{use.object}/{name}": each
                for name, each in (content or {}).items()
                if use.key in (None, name)
            }
        return self._sealed(values)

    async def _content(self, key: ObjectId, reader: Desired) -> Mapping[str, str] | None:
        """As the reader's new pods will find it, so that one commit makes one rollout."""
        own = self._objects.get(key)
        if own and not may_come_after(own, reader):
            installed_once = own.hook and not own.hook.on_upgrade and self._installed
            live = self._ctx.live.get(own.resource, key) if installed_once else None
            return content_of(live.body()) if live else self._once_applied(own)
        found = await self._look(key)
        return found.content if found and found is not _TO_COME else None

    def _once_applied(self, desired: Desired) -> Mapping[str, str]:
        if (live := self._ctx.live.get(desired.resource, desired.id)) is None:
            return content_of(desired.kept_body)
        body = live.body()
        if wish_for(desired.body, body).policy in (Policy.CREATE_ONLY, Policy.NEVER):
            return content_of(body)
        wanted, ours = content_of(with_live_values(desired, body)[0]), managed_fields.our_fields(body)
        # A key added to a ConfigMap by hand is drift, and is about to go.
        if desired.id.type == kinds.CONFIG_MAP and any(map(self._ctx.is_hand, live.managers)):
            return wanted
        others = {
            name: value
            for name, value in content_of(body).items()
            if all(dig(ours, section, f"f:{name}") is None for section in ("f:data", "f:binaryData"))
        }
        return others | wanted

    async def _look(self, key: ObjectId) -> Reference | None:
        if key not in self._seen:
            if own := self._objects.get(key):
                live = self._ctx.live.get(own.resource, key)
                self._seen[key] = reference_to(live.body()) if live else _TO_COME
            else:
                self._seen[key] = await self._ctx.look_at(key)
        return self._seen[key]

    def _sealed(self, value: object) -> str:
        ctx = self._ctx
        if ctx.key is None:
            self.notices.append(
                "no pod is restarted for changed configuration, as gitsync may not read the Secret "
                f"{layout.name_of(layout.KEY)} in {ctx.state_namespace}. Ask for that right"
            )
        return storable(digest(value), True, ctx.key)


def _has_new_version(known: str, current: str) -> bool:
    before = [each for each in known.split(",") if each != _UNSEEN]
    now = (each for each in current.split(",") if each and each != _UNSEEN)
    return any(all(differs(old, new) for old in before) for new in now)
