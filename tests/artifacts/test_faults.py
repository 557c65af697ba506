"""Artifacts that no tool would push, and registries that misbehave."""

import base64
import gzip
import json
import ssl
import tarfile

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gitsync.config.base import SecretRef
from gitsync.source import http, layers
from gitsync.source.logins import in_docker_config
from gitsync.source.sources import Sources
from tests.render.helpers import run
from tests.source.helpers import app, refusal, text
from tests.support.registry import MANIFEST, StandInRegistry, archive, digest_of

GOOD = archive({"a.yaml": "one"})
PLAIN = archive({"a.yaml": "one", "b.yaml": "two"}, "w")
BASIC = "Basic " + base64.b64encode(b"robot:canary-password").decode()
REFUSED = {
    "cut short": ([GOOD[:-6]], "is damaged"),
    "wrong checksum": ([GOOD[:-8] + bytes(4) + GOOD[-4:]], "is damaged"),
    "no archive": ([b"<html>"], "is damaged"),
    "cut between files": ([gzip.compress(PLAIN[:1024])], "is damaged"),
    "broken second header": ([PLAIN[:1024] + b"garbage" + PLAIN[1031:]], "is damaged"),
    "parent": ([archive({"a/../../b": ""})], "leads out"),
    "absolute": ([archive({"/etc/b": ""})], "leads out"),
    "link up": ([archive({"a/b": (tarfile.SYMTYPE, "../../c")})], "'a/b' leads out"),
    "absolute link": ([archive({"b": (tarfile.SYMTYPE, "/etc/c")})], "'b' leads out"),
    "hard link": ([archive({"b": (tarfile.LNKTYPE, "../c")})], "'b' leads out"),
    "through a link": ([archive({"b": (tarfile.SYMTYPE, "c"), "b/d": ""})], "holds 'b' twice"),
    "pipe": ([archive({"b": (tarfile.FIFOTYPE, "")})], "is not a file"),
    "deep": ([archive({"a/" * 200 + "b": ""})], "too long"),
    "one path twice": ([GOOD, PLAIN], "holds 'a.yaml' twice"),
    "huge": ([archive({"a.yaml": bytes(2**21)})], "unpacks to over 1 MiB"),
    "huge layer": ([bytes(2**21)], "it is over 1 MiB"),
    "no files": ([("application/wasm", b"0")], "it holds application/wasm"),
}


@pytest.mark.parametrize("case", REFUSED)
async def test_a_bad_artifact_is_refused(registry, sources, case, monkeypatch):
    monkeypatch.setattr(layers, "MAX_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(layers, "MAX_PACKED_BYTES", 2**20)
    contents, cause = REFUSED[case]
    registry.push("latest", *contents)
    message = await refusal(sources.fetch(app(registry.address)))
    assert message.startswith(f"cannot use {registry.address}:latest") and cause in message


async def test_layers_are_merged_and_provenance_is_passed_over(registry, sources):
    links = {"./c/link": (tarfile.SYMTYPE, "../a.yaml"), "c/copy": (tarfile.LNKTYPE, "b.yaml")}
    provenance = ("application/vnd.cncf.helm.chart.provenance.v1.prov", b"signed")
    registry.push("latest", provenance, ("application/vnd.oci.image.layer.v1.tar", PLAIN), archive(links))
    snapshot = await sources.fetch(app(registry.address))
    assert [text(snapshot, path) for path in ("b.yaml", "c/copy", "c/link")] == ["two", "two", "../a.yaml"]
    assert snapshot.tree.entry("c/link").kind == "link"


@pytest.mark.parametrize("part", ["layer", "manifest"])
async def test_what_does_not_have_its_digest_is_refused(registry, sources, part):
    digest = {"manifest": registry.push("latest", GOOD), "layer": digest_of(GOOD)}[part]
    registry.blobs[digest] = registry.blobs[digest][::-1]
    assert "does not have the digest" in await refusal(sources.fetch(app(registry.address)))


async def test_a_range_reads_every_page_or_fails(registry, sources):
    for tag in ("1.0.0", "1.1.0", "1.2.0", "1.3.0-rc.1", "1.3.0_7", "2.0.0", "latest"):
        registry.push(tag, archive({"a.yaml": tag}))
    snapshot = await sources.fetch(app(registry.address, semver="1.x"))
    assert (snapshot.commit.tag, text(snapshot)) == ("1.3.0+7", "1.3.0_7")
    assert (
        text(await sources.fetch(app(registry.address, semver=">=1.0.0-0", tag_filter="rc"))) == "1.3.0-rc.1"
    )
    assert "matches 3.x; the newest is 2.0.0" in await refusal(
        sources.fetch(app(registry.address, semver="3.x"))
    )
    assert "has no tag v9" in await refusal(sources.fetch(app(registry.address, ref="v9")))
    registry.failing = "last=1.3"
    assert "HTTP 503" in await refusal(sources.fetch(app(registry.address, semver="1.x")))


async def test_a_password_does_not_follow_a_blob_to_another_host(registry, sources, monkeypatch):
    monkeypatch.setenv("REGISTRY_TOKEN", "canary-password")
    registry.push("latest", GOOD)
    with StandInRegistry() as storage:
        registry.login, registry.blobs_at, storage.blobs = BASIC, storage, registry.blobs
        auth = {"username": "robot", "token": {"env": "REGISTRY_TOKEN"}}
        assert text(await sources.fetch(app(registry.address, auth=auth))) == "one"
    assert [login for _, login in storage.requests] == [None]


async def test_a_login_that_has_expired_is_read_again(registry, sources, monkeypatch):
    shop = app(registry.address, auth={"username": "robot", "token": {"env": "REGISTRY_TOKEN"}})
    for password in ("canary-first", "canary-second"):
        monkeypatch.setenv("REGISTRY_TOKEN", password)
        registry.expired = registry.login
        registry.login = "Basic " + base64.b64encode(f"robot:{password}".encode()).decode()
        registry.push("latest", archive({"a.yaml": password}))
        assert text(await sources.fetch(shop)) == password


async def test_a_replaced_key_no_longer_vouches_for_what_is_in_memory(registry, sources, tmp_path):
    def new_key():
        key, form = ec.generate_private_key(ec.SECP256R1()), serialization.PublicFormat.SubjectPublicKeyInfo
        (tmp_path / "cosign.pub").write_bytes(key.public_key().public_bytes(serialization.Encoding.PEM, form))
        return key

    digest = registry.push("latest", GOOD)
    critical = {"type": "cosign container image signature", "image": {"docker-manifest-digest": digest}}
    message = json.dumps({"critical": critical}).encode()
    signature = base64.b64encode(new_key().sign(message, ec.ECDSA(hashes.SHA256()))).decode()
    layer = registry.add("text/json", message) | {
        "annotations": {"dev.cosignproject.cosign/signature": signature}
    }
    manifest = registry.add(MANIFEST, json.dumps({"layers": [layer]}).encode())
    registry.tags[f"{digest.replace(':', '-')}.sig"] = manifest["digest"]
    shop = app(registry.address, signed_by={"cosignKeys": [str(tmp_path / "cosign.pub")]})
    assert await sources.fetch(shop) is await sources.at(shop, digest)
    new_key()
    assert "no valid signature" in await refusal(sources.fetch(shop))
    assert "no valid signature" in await refusal(sources.at(shop, digest))


async def test_the_cache_serves_while_the_registry_is_down_and_mends_itself(registry, sources, cache):
    digest, shop = registry.push("latest", GOOD), app(registry.address)
    await sources.fetch(shop)
    registry.failing = "."
    assert text(await Sources().at(shop, digest)) == "one"
    registry.failing = None
    for file in cache.glob("artifacts/*/*"):
        file.write_bytes(b"damaged")
    assert text(await Sources().at(shop, digest)) == "one"


async def test_only_loopback_goes_without_tls_unasked(registry, sources, monkeypatch):
    registry.push("latest", GOOD)
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setattr(http, "is_loopback", lambda _: False)
    assert "set plainHttp" in await refusal(sources.fetch(app(registry.address)))
    assert text(await sources.fetch(app(registry.address, plain_http=True))) == "one"


async def test_a_private_certificate_authority_must_be_named(sources, tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
    run(*f"{request} -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out ca.pem".split(), cwd=tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "tls.key")
    with StandInRegistry(tls) as registry:
        registry.push("latest", GOOD)
        assert "certificate is not trusted" in await refusal(sources.fetch(app(registry.address)))
        assert (
            text(await sources.fetch(app(registry.address, auth={"caFile": str(tmp_path / "ca.pem")})))
            == "one"
        )


@pytest.mark.parametrize(
    ("key", "address", "is_used"),
    [
        ("https://index.docker.io/v1/", "oci://registry-1.docker.io/acme/web", True),
        ("https://index.docker.io/v1/", "oci://docker.io/acme/web", True),
        ("docker.io", "oci://registry-1.docker.io/acme/web", True),
        ("https://registry.example.com", "oci://registry.example.com/acme/web", True),
        ("registry.example.com/acme", "oci://registry.example.com/acme/web", True),
        ("registry.example.com/acme", "oci://registry.example.com/acme-2/web", False),
        ("registry.example.com", "oci://registry.example.com:5000/acme/web", False),
        ("registry.example.com", "oci://registry.example.com.example.org/acme/web", False),
    ],
)
def test_a_docker_login_is_for_its_own_host(key, address, is_used, monkeypatch):
    monkeypatch.setenv("DOCKER", json.dumps({"auths": {key: {"auth": BASIC.split()[1]}}}))
    login = in_docker_config(SecretRef(env="DOCKER"), address)
    assert (login and login.basic) == (BASIC if is_used else None)
