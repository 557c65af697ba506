"""Keyless signatures from a private Sigstore, checked by the real cosign."""

import json
import socket
import ssl
from pathlib import Path

import pytest

from gitsync.config.source import MirrorAuth
from gitsync.source import keyless
from gitsync.source.mirrors import Mirrors
from gitsync.source.sources import Sources
from tests.artifacts.sigstore import ISSUER, SUBJECT, Sigstore, attach, tag
from tests.render.helpers import run
from tests.source.helpers import app, refusal, text
from tests.support.registry import MANIFEST, StandInRegistry, archive

FILES = {"a.yaml": "one"}
REFUSED = "cosign accepts no signature"
LOGIN = {"username": "me", "token": {"env": "TOKEN"}}


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", "canary")


@pytest.fixture(params=["bundle", "tag"])
def sign(request, publisher, sigstore):
    def sign(address, digest, vouching_for=None):
        if request.param == "bundle":
            attach(publisher, address, digest, sigstore.bundle(vouching_for or digest))
        else:
            tag(publisher, address, digest, sigstore.layer(vouching_for or digest))

    return sign


@pytest.fixture
def address(publisher, tmp_path):
    return publisher.address(f"keyless-{tmp_path.name.replace('_', '')}")


def push_signed(registry, sigstore, has_proof=True):
    registry.login = "Basic bWU6Y2FuYXJ5"
    digest = registry.push("latest", archive(FILES))
    payload, notes = sigstore.layer(digest)
    if not has_proof:
        del notes["dev.sigstore.cosign/bundle"]
    layer = registry.add("application/vnd.dev.cosign.simplesigning.v1+json", payload) | {"annotations": notes}
    config = registry.add("application/vnd.oci.image.config.v1+json", b"{}")
    manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]})
    registry.tags[f"{digest.replace(':', '-')}.sig"] = registry.add(MANIFEST, manifest.encode())["digest"]
    return digest


async def test_only_a_listed_identity_signs(publisher, sources, sigstore, sign, address):
    def fetch(*identities):
        return sources.fetch(app(address, auth=publisher.auth, signed_by=sigstore.signers(*identities)))

    digest = publisher.flux(address, "latest", FILES)
    assert "it is not signed" in await refusal(fetch())
    sign(address, digest)
    assert text(await fetch()) == "one"
    wrong_issuer, wrong_subject = ("^https://other", SUBJECT), (ISSUER, "/rival/")
    for wrong, found in ((wrong_issuer, ISSUER), (wrong_subject, SUBJECT)):
        message = await refusal(fetch(wrong))
        assert REFUSED in message and found in message
    assert REFUSED in await refusal(fetch(wrong_issuer, wrong_subject))
    assert text(await fetch(wrong_issuer, (".*", ".*"))) == "one"

    Sigstore(Path(sigstore.root))  # Another one takes its place.
    assert REFUSED in await refusal(fetch())


async def test_another_digest_is_not_vouched_for(publisher, sources, sigstore, sign, address):
    signed, other = (publisher.flux(address, name, {"a.yaml": name}) for name in ("signed", "latest"))
    sign(address, signed)
    sign(address, other, vouching_for=signed)
    shop = app(address, auth=publisher.auth, signed_by=sigstore.signers())
    assert text(await sources.at(shop, signed)) == "signed"
    assert REFUSED in await refusal(sources.fetch(shop))


async def test_an_attestation_is_no_signature_and_hides_none(publisher, sources, sigstore, sign, address):
    digest = publisher.flux(address, "latest", FILES)
    attach(publisher, address, digest, sigstore.bundle(digest, "https://spdx.dev/Document"))
    shop = app(address, auth=publisher.auth, signed_by=sigstore.signers())
    assert "it is not signed" in await refusal(sources.fetch(shop))
    sign(address, digest)
    assert text(await sources.fetch(shop)) == "one"


async def test_a_key_or_an_identity_will_do(publisher, sources, sigstore, address):
    signers = sigstore.signers() | {"cosignKeys": [publisher.key("release")]}
    shop = app(address, auth=publisher.auth, signed_by=signers)
    publisher.sign(address, publisher.flux(address, "latest", FILES), "release")
    assert text(await sources.fetch(shop)) == "one"
    digest = publisher.flux(address, "latest", {"a.yaml": "two"})
    attach(publisher, address, digest, sigstore.bundle(digest))
    assert text(await sources.fetch(shop)) == "two"


async def test_cosign_asks_the_mirror_with_its_login_and_authority_once(sigstore, tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
    run(*f"{request} -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.pem".split(), cwd=tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "tls.pem", tmp_path / "tls.key")
    runs, run_program = [], keyless.run_program

    def noting(argv, **options):
        runs.append((argv, options))
        return run_program(argv, **options)

    monkeypatch.setattr(keyless, "run_program", noting)
    with StandInRegistry(tls) as registry:
        mirror = f"oci://{registry.host}/"
        auth = MirrorAuth(url=mirror, **LOGIN, ca_file=str(tmp_path / "tls.pem"))
        mirrors = Mirrors({"oci://registry.invalid/": mirror}, [auth])
        digest = push_signed(registry, sigstore)
        shop = app("oci://registry.invalid/acme/shop", signed_by=sigstore.signers())
        assert text(await Sources(mirrors=mirrors).fetch(shop)) == "one"
    assert text(await Sources(mirrors=mirrors).at(shop, digest)) == "one"
    [(argv, options)] = runs
    assert argv[-1] == f"{registry.host}/acme/shop@{digest}" and not options["cwd"].exists()
    assert "canary" not in str(runs) and registry.login.split()[1] not in str(runs)


async def test_a_signature_that_no_log_has_seen_is_refused(registry, sources, sigstore):
    push_signed(registry, sigstore, has_proof=False)
    assert REFUSED in await refusal(
        sources.fetch(app(registry.address, auth=LOGIN, signed_by=sigstore.signers()))
    )


async def test_what_keeps_cosign_from_checking_is_named(registry, sources, sigstore, monkeypatch, tmp_path):
    def fetch(*identities):
        return refusal(
            sources.fetch(app(registry.address, auth=LOGIN, signed_by=sigstore.signers(*identities)))
        )

    push_signed(registry, sigstore)
    assert "error parsing regexp" in await fetch((ISSUER, "(?<!go)"))
    Path(sigstore.root).write_text("")
    assert "trusted root" in (await fetch()).partition(". Check")[0]
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("GITSYNC_TOOLS_DIR", str(tmp_path))
    assert "gitsync tools install cosign" in await fetch()
    Path(sigstore.root).unlink()
    assert "signedBy.trustedRoot" in await fetch()


async def test_cosign_is_stopped_at_a_silent_registry(sources, sigstore, monkeypatch):
    monkeypatch.setattr(keyless, "TIMEOUT", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        shop = app(f"oci://127.0.0.1:{silent.getsockname()[1]}/shop", signed_by=sigstore.signers())
        assert "cosign was stopped after" in await refusal(sources.at(shop, f"sha256:{'0' * 64}"))
