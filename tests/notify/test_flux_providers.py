import pytest

from gitsync.config.load import parse_settings
from gitsync.migrate.convert import convert


def flux(group, kind, **spec):
    metadata = {"name": "shop", "namespace": "flux-system"}
    return {"apiVersion": f"{group}.toolkit.fluxcd.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("provider", "kind", "url", "token"),
    [
        ({"type": "msteams"}, "teams", "hook.address", None),
        ({"type": "discord", "channel": "deploys"}, "discord", "hook.address", None),
        ({"type": "alertmanager"}, "alertmanager", "hook.address", None),
        (
            {"type": "alertmanager", "address": "http://am/api/v2/alerts/"},
            "alertmanager",
            "shop.address",
            "hook.token",
        ),
    ],
)
def test_a_provider_becomes_a_notification(tmp_path, provider, kind, url, token):
    bodies = [
        flux("source", "GitRepository", url="https://git.example.com/acme/deploy", ref={"branch": "main"}),
        flux("kustomize", "Kustomization", sourceRef={"kind": "GitRepository", "name": "shop"}, prune=True),
        flux("notification", "Provider", secretRef={"name": "hook"}, **provider),
        flux(
            "notification",
            "Alert",
            providerRef={"name": "shop"},
            eventSources=[{"kind": "Kustomization", "name": "*"}],
        ),
    ]
    (made,) = parse_settings(convert("flux", bodies).text().encode(), tmp_path / "gitsync.yaml").notifications
    files = [each and each.file.partition("flux-system.")[2] for each in (made.url, made.token)]
    assert [made.type, *files] == [kind, url, token]
