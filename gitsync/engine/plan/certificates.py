"""What ties generated keys and certificates together. Pure."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

PEM = re.compile(r"-----BEGIN [A-Z ]+-----[\w+/=\s]*?-----END [A-Z ]+-----")


class Keys(NamedTuple):
    own: set[str]  # the public keys in a text, and the ids by which certificates name them
    issuers: set[str]  # the ids of those that signed its certificates


def keys_in(text: str) -> Keys:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key

    found = Keys(set(), set())
    for block in PEM.findall(text):
        found.own.add(block)
        with suppress(ValueError, UnsupportedAlgorithm):
            certificate = _certificate(block)
            holder = certificate or load_pem_private_key(
                block.encode(), None, unsafe_skip_rsa_key_validation=True
            )
            found.own.add(
                holder.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo).hex()
            )
            for extension in (each.value for each in certificate.extensions) if certificate else ():
                if isinstance(extension, x509.SubjectKeyIdentifier):
                    found.own.add(extension.digest.hex())
                elif isinstance(extension, x509.AuthorityKeyIdentifier) and extension.key_identifier:
                    found.issuers.add(extension.key_identifier.hex())
    return found


def is_reissue(new: str, live: str) -> bool:
    """Whether both hold certificates for the same names and time span, from the very same authority."""
    terms = [
        [_terms(each) for block in PEM.findall(text) if (each := _certificate(block))] for text in (new, live)
    ]
    is_signed = bool(keys_in(new).issuers)
    return is_signed and terms[0] == terms[1] and PEM.sub("", new) == PEM.sub("", live)


def _terms(certificate: "Certificate") -> Any:
    span = certificate.not_valid_after_utc - certificate.not_valid_before_utc
    return certificate.subject, round(span.total_seconds() / 3600), list(certificate.extensions)


def _certificate(block: str) -> "Certificate | None":
    from cryptography.x509 import load_pem_x509_certificate

    with suppress(ValueError):
        return load_pem_x509_certificate(block.encode())
    return None
