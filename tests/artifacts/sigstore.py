"""A private Sigstore without its servers: it signs what Fulcio, a CT log and Rekor would."""

import base64
import hashlib
import json
import struct
import time
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

ISSUER = "https://login.example.com"
SUBJECT = "https://git.example.com/acme/shop/release.yaml@refs/heads/main"
SIGNATURE = "https://sigstore.dev/cosign/sign/v1"
BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json"

_IN_TOTO = b"application/vnd.in-toto+json"
_ISSUER_OID = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1")
_TIMESTAMPS_OID = x509.ObjectIdentifier("1.3.6.1.4.1.11129.2.4.2")
_AUTHORITY = x509.Name.from_rfc4514_string("CN=tests,O=tests")


class Sigstore:
    def __init__(self, root_file):
        self._ca_key, self._ct_key, self._log_key = _new_key(), _new_key(), _new_key()
        draft = _certificate(_AUTHORITY, self._ca_key, timedelta(days=1), is_authority=True)
        self._ca = draft.sign(self._ca_key, hashes.SHA256())
        always = {"validFor": {"start": "2020-01-01T00:00:00Z"}}

        def log(key):
            public = {"rawBytes": _b64(_public(key)), "keyDetails": "PKIX_ECDSA_P256_SHA_256", **always}
            about = {"baseUrl": "https://log.invalid", "hashAlgorithm": "SHA2_256"}
            return [about | {"publicKey": public, "logId": {"keyId": _b64(_id(key))}}]

        chain = {"certificates": [{"rawBytes": _b64(self._ca.public_bytes(Encoding.DER))}]}
        root = {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{"uri": "https://ca.invalid", "certChain": chain, **always}],
            "tlogs": log(self._log_key),
            "ctlogs": log(self._ct_key),
        }
        root_file.write_bytes(_json(root))
        self.root = str(root_file)

    def signers(self, *identities):
        """The setting, from pairs of an issuer and a subject."""
        pairs = identities or [(f"^{ISSUER}$", r"^https://git\.example\.com/acme/")]
        return {
            "keyless": [{"issuer": one, "subject": other} for one, other in pairs],
            "trustedRoot": self.root,
        }

    def bundle(self, digest, predicate=SIGNATURE):
        """As cosign 3 signs or attests."""
        key, certificate = self._issue()
        subject = [{"digest": {"sha256": digest.removeprefix("sha256:")}}]
        statement = {"_type": "https://in-toto.io/Statement/v1", "subject": subject}
        payload = _json(statement | {"predicateType": predicate, "predicate": {}})
        signature = _b64(_sign(key, b"DSSEv1 %d %b %d %b" % (len(_IN_TOTO), _IN_TOTO, len(payload), payload)))
        envelope = {
            "payload": _b64(payload),
            "payloadType": _IN_TOTO.decode(),
            "signatures": [{"sig": signature}],
        }
        signed = [{"signature": signature, "verifier": _b64(certificate.public_bytes(Encoding.PEM))}]
        spec = {"envelopeHash": _hash(_json(envelope)), "payloadHash": _hash(payload), "signatures": signed}
        entry, promise = self._log("dsse", spec)
        logged = {
            "logIndex": "0",
            "logId": {"keyId": _b64(_id(self._log_key))},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": str(entry["integratedTime"]),
            "inclusionPromise": {"signedEntryTimestamp": promise},
            "inclusionProof": self._proof(base64.b64decode(entry["body"])),
            "canonicalizedBody": entry["body"],
        }
        material = {"certificate": {"rawBytes": _b64(certificate.public_bytes(Encoding.DER))}}
        material["tlogEntries"] = [logged]
        return _json({"mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": envelope})

    def layer(self, digest):
        """As cosign 2 signs: a layer's content and its annotations."""
        key, certificate = self._issue()
        critical = {"type": "cosign container image signature", "image": {"docker-manifest-digest": digest}}
        payload, pem = _json({"critical": critical}), certificate.public_bytes(Encoding.PEM)
        signature = _b64(_sign(key, payload))
        signed = {"content": signature, "publicKey": {"content": _b64(pem)}}
        entry, promise = self._log("hashedrekord", {"data": {"hash": _hash(payload)}, "signature": signed})
        return payload, {
            "dev.cosignproject.cosign/signature": signature,
            "dev.sigstore.cosign/certificate": pem.decode(),
            "dev.sigstore.cosign/bundle": json.dumps({"SignedEntryTimestamp": promise, "Payload": entry}),
        }

    def _issue(self):
        key = _new_key()
        draft = (
            _certificate(x509.Name([]), key, timedelta(minutes=10), is_authority=False)
            .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]), False)
            .add_extension(x509.SubjectAlternativeName([x509.UniformResourceIdentifier(SUBJECT)]), True)
            .add_extension(x509.UnrecognizedExtension(_ISSUER_OID, ISSUER.encode()), False)
        )
        # RFC 6962, section 3.2: the log signs the certificate as it is without the log's timestamp.
        bare, now = draft.sign(self._ca_key, hashes.SHA256()).tbs_certificate_bytes, int(time.time() * 1000)
        seen = struct.pack(">BBQH", 0, 0, now, 1) + _id(self._ca_key) + _sized(bare, 3) + _sized(b"", 2)
        stamp = b"\0" + _id(self._ct_key) + struct.pack(">QHBB", now, 0, 4, 3)
        stamps = _sized(_sized(stamp + _sized(_sign(self._ct_key, seen), 2), 2), 2)
        extension = x509.UnrecognizedExtension(_TIMESTAMPS_OID, b"\x04" + _sized(stamps, 1))
        return key, draft.add_extension(extension, False).sign(self._ca_key, hashes.SHA256())

    def _log(self, kind, spec):
        body = _b64(_json({"apiVersion": "0.0.1", "kind": kind, "spec": spec}))
        entry = {
            "body": body,
            "integratedTime": int(time.time()),
            "logID": _id(self._log_key).hex(),
            "logIndex": 0,
        }
        return entry, _b64(_sign(self._log_key, _json(entry)))

    def _proof(self, body):
        """In a log of one entry."""
        root = _b64(hashlib.sha256(b"\0" + body).digest())
        note = f"log.invalid - 1\n1\n{root}\n"
        signature = _b64(_id(self._log_key)[:4] + _sign(self._log_key, note.encode()))
        checkpoint = {"envelope": f"{note}\n\N{EM DASH} log.invalid {signature}\n"}
        return {"logIndex": "0", "treeSize": "1", "rootHash": root, "hashes": [], "checkpoint": checkpoint}


def _certificate(name, key, lifetime, is_authority):
    now = datetime.now(UTC)
    usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, False, False, False)
    return (
        x509.CertificateBuilder(_AUTHORITY, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=1))
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(is_authority, None), True)
        .add_extension(usage, True)
    )


def _new_key():
    return ec.generate_private_key(ec.SECP256R1())


def _public(key):
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _id(key):
    return hashlib.sha256(_public(key)).digest()


def _sign(key, message):
    return key.sign(message, ec.ECDSA(hashes.SHA256()))


def _hash(data):
    return {"algorithm": "sha256", "value": hashlib.sha256(data).hexdigest()}


def _sized(data, width):
    return len(data).to_bytes(width) + data


def _json(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _b64(data):
    return base64.b64encode(data).decode()


def attach(publisher, address, digest, bundle):
    name = f"{address.removeprefix('oci://')}@{digest}"
    folder = publisher._write({"bundle.json": bundle})
    options = ["--plain-http", f"--artifact-type={BUNDLE}"]
    publisher._run("oras", "attach", *options, name, f"bundle.json:{BUNDLE}", cwd=folder)


def tag(publisher, address, digest, layer):
    payload, notes = layer
    files = {"payload": payload, "notes.json": _json({"payload": notes})}
    paths = ["--annotation-file=notes.json", "payload:application/vnd.dev.cosign.simplesigning.v1+json"]
    publisher.oras(address, f"{digest.replace(':', '-')}.sig", files, *paths)
