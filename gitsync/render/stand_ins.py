"""What a probe render has in place of Helm's random and clock functions.

Each stand-in depends on its arguments and the probe's seed alone. So a field of a probe, its *recipe*,
changes exactly when something that it is made from does. Stand-ins for salts and times ignore the seed, so
a field in which the two probes differ is made from a draw. Recipes are stored, so no stand-in may change.
"""

from typing import NamedTuple


class Seed(NamedTuple):
    letters: str
    digits: str
    is_first: bool


SEEDS = (Seed("QxLmVbKdRsWnTzHj", "7294836510", True), Seed("gFpCyAeUoNiBhZtS", "3851072649", False))

# They take no arguments, and so may stand where a function that has some could not.
WITHOUT_ARGUMENTS = ("now", "uuidv4")
# The real render may well draw the same as one probe.
FEW_OUTCOMES = frozenset({"randInt", "randNumeric"})

_CERTIFICATES = ("genCA", "genSelfSignedCert", "genSignedCert")


def stand_ins(seed: Seed) -> dict[str, str]:
    """For each function, an expression over `.args`."""

    def text(alphabet: str) -> str:
        return f'(repeat (int (first .args)) "{alphabet}" | trunc (int (first .args)))'

    def pem(label: str) -> str:
        digest = f'(print "{seed.letters}" (toJson .args) | sha256sum)'
        return f'(print "-----BEGIN {label}-----\\n" {digest} "\\n-----END {label}-----\\n")'

    mixed, hashed = seed.letters + seed.digits, '"$2a$10$" (toJson .args | sha256sum | trunc 53)'
    certificate = f'(dict "Cert" {pem("CERTIFICATE")} "Key" {pem("RSA PRIVATE KEY")})'
    shuffled = "(first .args)" if seed.is_first else '(splitList "" (first .args) | reverse | join "")'
    return {
        "randAlpha": text(seed.letters),
        "randAlphaNum": text(mixed),
        "randAscii": text(mixed),
        "randNumeric": text(seed.digits),
        "randBytes": f"(b64enc {text(mixed)})",
        "randInt": "(int (first .args))" if seed.is_first else "(int (sub (last .args) 1))",
        "uuidv4": f'"{seed.digits:.8}-{seed.digits:.4}-4{seed.digits:.3}-a{seed.digits:.3}-{seed.digits}ef"',
        "shuffle": shuffled,
        "genPrivateKey": pem("PRIVATE KEY"),
        **{name + ending: certificate for name in _CERTIFICATES for ending in ("", "WithKey")},
        "buildCustomCert": '(dict "Cert" (b64dec (first .args)) "Key" (b64dec (last .args)))',
        "bcrypt": f"(print {hashed})",
        "htpasswd": f'(print (first .args) ":" {hashed})',
        "encryptAES": "(toJson .args | sha256sum)",
        "now": '(toDate "2006-01-02T15:04:05Z07:00" "2020-02-03T04:05:06Z")',
        "ago": '"1h0m0s"',
    }


RANDOM_FUNCTIONS = frozenset(stand_ins(SEEDS[0]))
