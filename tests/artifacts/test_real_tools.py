"""What flux, oras and cosign push to a real registry, which asks for a Bearer token."""

import json

import pytest

from gitsync.source.sources import Sources
from tests.source.helpers import app, refusal, text
from tests.support.registry import archive

FORMATS = {"bundle": (), "tag": ("--new-bundle-format=false",)}
FILES = {"a.yaml": "one", "deploy/b.yaml": "two"}


async def test_an_artifact_of_flux_names_its_commit(publisher, sources):
    address = publisher.address("flux")
    digest = publisher.flux(address, "latest", FILES, commit="ab" * 20)
    snapshot = await sources.fetch(app(address, auth=publisher.auth))
    assert (snapshot.commit.revision, snapshot.commit.made_from) == (digest, "ab" * 20)
    assert [text(snapshot, path) for path in FILES] == ["one", "two"]
    assert await sources.fetch(app(address, auth=publisher.auth)) is snapshot


@pytest.mark.parametrize("paths", [["a.yaml", "deploy/b.yaml"], ["a.yaml", "deploy"], ["."], ["all.tgz"]])
async def test_what_oras_pushes_lies_where_it_was(publisher, sources, paths):
    address = publisher.address("oras")
    digest = publisher.oras(address, "v1", FILES | {"all.tgz": archive(FILES)}, *paths)
    for ref in ("v1", digest):
        snapshot = await sources.fetch(app(address, ref=ref, auth=publisher.auth))
        assert [snapshot.commit.revision, *(text(snapshot, path) for path in FILES)] == [digest, "one", "two"]


async def test_a_private_artifact_needs_its_credentials_even_once_cached(publisher, sources, monkeypatch):
    address = publisher.address("secret")
    digest = publisher.flux(address, "latest", FILES)
    auth = {"username": publisher.gitea.owner, "token": {"env": "REGISTRY_TOKEN"}}
    monkeypatch.setenv("REGISTRY_TOKEN", "canary-wrong-token")
    message = await refusal(sources.fetch(app(address, auth=auth)))
    assert "refused access" in message and "canary" not in message
    monkeypatch.setenv("REGISTRY_TOKEN", publisher.gitea.token)
    assert text(await sources.fetch(app(address, auth=auth))) == "one"
    assert "refused access" in await refusal(sources.at(app(address), digest))


@pytest.mark.parametrize("form", FORMATS)
async def test_only_a_listed_key_signs_an_artifact(publisher, sources, form, tmp_path):
    address = publisher.address(f"signed-{form}")
    keys = {"cosignKeys": [publisher.key("spare"), publisher.key("release")]}
    shop = app(address, semver="1.x", auth=publisher.auth, signed_by=keys)
    old = publisher.flux(address, "1.0.0", FILES)
    publisher.sign(address, old, "release", *FORMATS[form])
    assert (await sources.fetch(shop)).commit.revision == old

    new = publisher.flux(address, "1.1.0", {"a.yaml": "newer"})
    assert "it is not signed" in await refusal(sources.fetch(shop))
    (tmp_path / "sbom.json").write_text(json.dumps({"packages": []}))
    sbom = [f"--predicate={tmp_path / 'sbom.json'}", "--type=spdxjson"]
    publisher.sign(address, new, "release", *sbom, *FORMATS[form], verb="attest")
    assert "it is not signed" in await refusal(sources.fetch(shop))
    publisher.sign(address, new, "stranger", *FORMATS[form])
    assert "no valid signature from a key listed" in await refusal(sources.fetch(shop))
    publisher.sign(address, new, "release", *FORMATS[form])
    assert text(await sources.fetch(shop)) == "newer"

    other_keys = app(address, auth=publisher.auth, signed_by={"cosignKeys": [publisher.key("spare")]})
    assert "no valid signature" in await refusal(Sources().at(other_keys, new))


@pytest.mark.parametrize(("form", "suffix"), [("bundle", ""), ("tag", ".sig")])
async def test_the_signature_of_another_artifact_does_not_count(publisher, sources, form, suffix):
    address = publisher.address(f"borrowed-{form}")
    signed, other = (publisher.flux(address, tag, {"a.yaml": tag}) for tag in ("signed", "latest"))
    publisher.sign(address, signed, "release", *FORMATS[form])
    tags = [digest.replace(":", "-") + suffix for digest in (signed, other)]
    publisher._run("oras", "tag", "--plain-http", f"{address.removeprefix('oci://')}:{tags[0]}", tags[1])
    shop = app(address, auth=publisher.auth, signed_by={"cosignKeys": [publisher.key("release")]})
    assert "no valid signature" in await refusal(sources.fetch(shop))


async def test_a_signature_is_found_through_the_referrers_api(publisher, sources, registry):
    address = publisher.address("referred")
    digest = publisher.flux(address, "latest", FILES)
    publisher.sign(address, digest, "release")
    name, layout = address.removeprefix("oci://"), publisher.folder / "layout"
    for tag in ("latest", digest.replace(":", "-")):
        publisher._run(
            "oras", "cp", "--from-plain-http", "--to-oci-layout", f"{name}:{tag}", f"{layout}:{tag}"
        )
    registry.blobs = {f"sha256:{file.name}": file.read_bytes() for file in layout.glob("blobs/sha256/*")}
    listing = publisher._run(
        "oras", "manifest", "fetch", "--plain-http", f"{name}:{digest.replace(':', '-')}"
    )
    registry.referrers[digest] = json.loads(listing)["manifests"]
    shop = app(registry.address, ref=digest, signed_by={"cosignKeys": [publisher.key("release")]})
    assert text(await sources.fetch(shop)) == "one"
