"""Rewrites what server-side apply would get wrong over an object's life."""

import base64
from collections.abc import Callable
from typing import Any

from gitsync.engine import kinds
from gitsync.engine.prepare.defaults import with_defaults
from gitsync.engine.prepare.repeats import without_repeats
from gitsync.model.fields import ABSENT, EVERY, FieldPath, expand, get_field, with_field
from gitsync.model.objects import Json, annotations, dig

_CA_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
_CA_BUNDLES: dict[tuple[str, str], FieldPath] = {
    **dict.fromkeys(kinds.WEBHOOKS, ("webhooks", EVERY, "clientConfig", "caBundle")),
    kinds.API_SERVICE: ("spec", "caBundle"),
    kinds.CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
}

# Left empty in Git, these are the cluster's to fill. Applying the empty value would take them back.
_FILLED_LATER: dict[tuple[str, str], tuple[FieldPath, ...]] = {
    kinds.SERVICE: (("spec", "clusterIP"), ("spec", "clusterIPs"), ("spec", "ports", EVERY, "nodePort")),
    kinds.SERVICE_ACCOUNT: (("secrets",), ("imagePullSecrets",)),
    kinds.CLAIM: (("spec", "volumeName"),),
    kinds.VOLUME: (("spec", "claimRef"),),
}


# In these, a key with no value stands for the empty text.
_TEXT_MAPS = {"data", "stringData", "binaryData", "labels", "annotations", "matchLabels", "nodeSelector"}


def normalise(kind: tuple[str, str], body: Json, notice: Callable[[str], None]) -> Json:
    if kinds.is_built_in(kind) and kind != kinds.CRD:
        body = with_defaults(kind, without_repeats(_without_nulls(body), notice))
    if kind == kinds.SECRET:
        return _without_string_data(body)
    if kind == kinds.CLUSTER_ROLE and body.get("aggregationRule"):
        return {key: value for key, value in body.items() if key != "rules"}
    if kind in _CA_BUNDLES:
        injected = any(key.startswith(_CA_INJECTORS) for key in annotations(body))
        for path in list(expand(body, _CA_BUNDLES[kind])):
            if injected or get_field(body, path) in (None, "", "Cg=="):
                body = with_field(body, path, ABSENT)
    for pattern in _FILLED_LATER.get(kind, ()):
        for path in list(expand(body, pattern)):
            if not get_field(body, path):
                body = with_field(body, path, ABSENT)
    return body


def _without_nulls(value: Any) -> Any:
    """An apply merges a null into what is there: a probe that is set to null would stay, empty."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in _TEXT_MAPS else _without_nulls(item)
        for key, item in value.items()
        if item is not None
    }


def _without_string_data(body: Json) -> Json:
    """The server copies `stringData` into `data`, where nobody owns it: a key that Git drops would stay."""
    strings, data = dig(body, "stringData"), dig(body, "data") or {}
    if not isinstance(strings, dict) or not isinstance(data, dict):
        return body
    encoded = {key: base64.b64encode(str(value or "").encode()).decode() for key, value in strings.items()}
    return {key: value for key, value in body.items() if key != "stringData"} | {"data": data | encoded}
