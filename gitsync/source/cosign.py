"""Accepts only artifacts that one of an app's listed keys has signed, in either format of cosign."""

import base64
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from gitsync.model.errors import SourceError
from gitsync.model.objects import dig
from gitsync.source.registry import MAX_DOCUMENT_BYTES, Manifest, Registry
from gitsync.source.remote import existing_file

MAX_SIGNATURES = 100
# What a signature calls itself, in each format.
BUNDLE_TYPE = "https://sigstore.dev/cosign/sign/v1"
TAG_TYPE = "cosign container image signature"

_BUNDLE = "application/vnd.dev.sigstore.bundle"
_SIGNATURE = "dev.cosignproject.cosign/signature"
_IN_TOTO = "application/vnd.in-toto+json"

Key = ec.EllipticCurvePublicKey | rsa.RSAPublicKey


class _Signed(NamedTuple):
    message: bytes
    signature: str  # in base64
    digests: Sequence[object]  # of the artifacts that the message vouches for


def read_keys(files: Sequence[str]) -> dict[bytes, Key]:
    """By the content of their files."""
    keys = {}
    for name in files:
        file, key = existing_file(name, "signedBy.cosignKeys"), None
        with suppress(ValueError, UnsupportedAlgorithm):
            key = serialization.load_pem_public_key(text := file.read_bytes())
        if not isinstance(key, Key):
            raise SourceError(f"{file} holds no ECDSA or RSA public key. Give cosignKeys a cosign.pub.")
        keys[text] = key
    return keys


async def verify(registry: Registry, digest: str, keys: Sequence[Key]) -> None:
    has_any, failure = False, None
    for signatures in (_in_bundles(registry, digest), _in_tag(registry, digest)):
        try:
            async with aclosing(signatures):
                async for signed in signatures:
                    if digest in signed.digests and any(_is_by(key, signed) for key in keys):
                        return
                    has_any = True
        except SourceError as error:  # A signature in the other format may still do.
            failure = error
    if failure:
        raise SourceError(f"its signatures cannot be read: {failure}")
    if has_any:
        raise SourceError(
            "it has no valid signature from a key listed in signedBy. "
            "Sign it with one, or list the signer's current key."
        )
    raise SourceError("it is not signed. Run `cosign sign` with a key listed in signedBy.")


async def _in_tag(registry: Registry, digest: str) -> AsyncGenerator[_Signed]:
    if found := await registry.digest_of(f"{digest.replace(':', '-')}.sig"):
        layers = Manifest.read(await registry.manifest(found)).layers or []
        for layer in reversed(layers[-MAX_SIGNATURES:]):
            message = await registry.blob(layer, MAX_DOCUMENT_BYTES)
            critical = dig(_json(message), "critical")
            if dig(critical, "type") == TAG_TYPE:
                yield _Signed(
                    message, layer.note(_SIGNATURE), [dig(critical, "image", "docker-manifest-digest")]
                )


async def _in_bundles(registry: Registry, digest: str) -> AsyncGenerator[_Signed]:
    # The list may give a wrong artifactType, so each entry is opened.
    for referrer in reversed((await registry.referrers(digest))[-MAX_SIGNATURES:]):
        for layer in (Manifest.read(await registry.manifest(referrer.digest)).layers or [])[:1]:
            # A bundle can also hold an SBOM, of any size.
            if layer.media_type.startswith(_BUNDLE) and layer.size <= MAX_DOCUMENT_BYTES:
                bundle = _json(await registry.blob(layer, MAX_DOCUMENT_BYTES))
                for signed in _in_envelope(dig(bundle, "dsseEnvelope")):
                    yield signed


def _in_envelope(envelope: Any) -> list[_Signed]:
    with suppress(ValueError, KeyError, TypeError):
        payload = base64.b64decode(envelope["payload"])
        statement = orjson.loads(payload)
        if (envelope["payloadType"], statement["predicateType"]) == (_IN_TOTO, BUNDLE_TYPE):
            digests = [f"sha256:{subject['digest']['sha256']}" for subject in statement["subject"]]
            message = b"DSSEv1 %d %b %d %b" % (len(_IN_TOTO), _IN_TOTO.encode(), len(payload), payload)
            return [_Signed(message, str(each["sig"]), digests) for each in envelope["signatures"][:10]]
    return []


def _is_by(key: Key, signed: _Signed) -> bool:
    try:
        signature = base64.b64decode(signed.signature)
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, signed.message, padding.PKCS1v15(), hashes.SHA256())
        else:
            key.verify(signature, signed.message, ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, ValueError):
        return False
    return True


def _json(data: bytes) -> Any:
    with suppress(ValueError):
        return orjson.loads(data)
