"""Decrypts SOPS files with the real sops, through pipes, and keeps ciphertext out of what is rendered."""

import asyncio
import base64
import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gitsync.config.rendering import Decryption
from gitsync.model.errors import ManifestError, Problem, UsageError
from gitsync.model.fields import FieldPath
from gitsync.model.objects import Manifest, dig
from gitsync.model.redact import is_secret, masks_in_force, protect_in_app
from gitsync.model.yamltext import MAX_BYTES, decode, load_documents
from gitsync.render.checkout import refusal
from gitsync.render.checks import problem_at
from gitsync.render.job import Job
from gitsync.render.reads import Kind, Subject
from gitsync.render.workspace import TIMEOUT, complaint
from gitsync.tools.locations import find_program
from gitsync.tools.run import Completed, run_program

_MARK = "ENC[AES256_GCM,"
_MARKS = (_MARK.encode(), _MARK.encode("utf-16-le")[:-1])
_CIPHERTEXT = re.compile(r"ENC\[AES256_GCM,data:[\w+/=]*+,iv:[\w+/=]++,tag:[\w+/=]++,type:\w+\]")
# The mark in base64, at each of the three offsets that it can have, in UTF-8 and UTF-16.
_ENCODED_MARKS = tuple(base64.b64encode(mark[skip:][:12]) for mark in _MARKS for skip in range(3))
_BASE64 = re.compile(r"[A-Za-z0-9+/][A-Za-z0-9+/\n]{63,}")
_FLAT_MAC = {
    "dotenv": re.compile(r"^sops_mac=ENC\[", re.MULTILINE),
    "ini": re.compile(r"^mac *= *ENC\[", re.MULTILINE),
}
_YAML_METADATA = re.compile(r"^sops:.*\n(?:[ \t].*\n?|\n)*", re.MULTILINE)
# A list of keys other than age's, as dotenv and INI files flatten it.
_FLAT_OTHER_KEYS = re.compile(
    r"^[ \t\"`]*+(?:sops_)?+(?!(?:key_groups__list_\d+__map_)?age__)"
    r"\w+__list_\d+__map_.*\n?",
    re.MULTILINE,
)
_BAD_VALUE = 25  # an exit status of sops, like these
_FAILURES = {
    51: ("it was changed after it was encrypted (its MAC does not match)", "Edit it only with `sops edit`."),
    128: (
        "the app's age key is not one of its recipients",
        "Add the key's recipient with `sops updatekeys`.",
    ),
}


def may_hold_ciphertext(data: bytes) -> bool:
    return _MARKS[0] in data or _MARKS[1] in data


def encrypted_format(data: bytes, path: str) -> str | None:
    """What sops calls this file's format, or None if it is no SOPS file. Names play no part."""
    if not may_hold_ciphertext(data):
        return None
    text = decode(data)
    with suppress(ManifestError):
        values = [document.value for document in load_documents(data, path)]
        if any(dig(value, "sops", "mac") for value in values):
            if not text.lstrip().startswith("{"):
                return "yaml"
            return "binary" if set(values[0]) == {"data", "sops"} and not path.endswith(".json") else "json"
    return next((form for form, mac in _FLAT_MAC.items() if mac.search(text)), None)


async def decrypt(job: Job, path: str, data: bytes) -> bytes:
    """The plaintext of a SOPS file; any other file as it is."""
    if not may_hold_ciphertext(data) or not (form := await asyncio.to_thread(encrypted_format, data, path)):
        return data
    if job.app.decryption is None:
        fix = "Set `decryption: {ageKey: {file: PATH}}` on the app, or exclude the file."
        raise refusal(path, "it is encrypted with SOPS, and the app has no key", fix)
    # Any key that fits gives the same plaintext.
    with job.reads.reading(Subject(Kind.KEY, path), version="fits"):
        text, plaintext = await _decrypt(job.app.decryption, path, data, form)
    job.decrypted |= await asyncio.to_thread(_protect_secrets, text, plaintext, form, path)
    return plaintext


async def _decrypt(decryption: Decryption, path: str, data: bytes, form: str) -> tuple[str, bytes]:
    """What sops was given, and what it gave."""
    try:
        key = decryption.age_key.read()
    except UsageError as error:
        raise refusal(path, f"it is encrypted with SOPS, but {error}", "Check `decryption.ageKey`.") from None
    text = await asyncio.to_thread(_for_age_alone, decode(data).replace("\r\n", "\n"), form, path)
    done = await _run_sops(text, form, key)
    if done.returncode == _BAD_VALUE and form == "dotenv" and data.startswith(codecs.BOM_UTF8):
        # A mark from before the encryption is part of the first name, which sops authenticates.
        done = await _run_sops("\ufeff" + text, form, key)
    if done.returncode:
        other = complaint(done.stderr, done.returncode), "Check it with `sops decrypt`."
        cause, fix = _FAILURES.get(done.returncode, other)
        if "failed to parse" in done.stderr and "identit" in done.stderr:
            cause, fix = "the app's key is not an age identity", "It should hold an AGE-SECRET-KEY- line."
        raise refusal(path, f"sops cannot decrypt it: {cause}", fix)
    return text, done.stdout


async def _run_sops(text: str, form: str, key: str) -> Completed:
    return await run_program(
        [find_program("sops"), "decrypt", "--input-type", form, "--output-type", form, "/dev/stdin"],
        cwd="/",
        env={"SOPS_AGE_KEY": key, "SOPS_DISABLE_VERSION_CHECK": "1", "HOME": "/nonexistent"},
        stdin=text.encode(),
        timeout=TIMEOUT,
        max_output=MAX_BYTES,
    )


def _for_age_alone(text: str, form: str, path: str) -> str:
    """Drops every other sort of key: sops would call the Vault or KMS that the file names, as us."""
    if form in _FLAT_MAC:
        return _FLAT_OTHER_KEYS.sub("", text)

    def metadata() -> list[Any]:
        return [dig(document.value, "sops") for document in load_documents(text.encode(), path)]

    if all(found == _age_only(found) for found in metadata()):
        return text
    kept = _age_only(next(filter(None, metadata())))
    if form == "yaml":
        text = _YAML_METADATA.sub(lambda _: f"sops: {json.dumps(kept)}\n", text)
    else:
        with suppress(ValueError):
            text = json.dumps(json.loads(text) | {"sops": kept})
    if any(found != _age_only(found) for found in metadata()):
        raise refusal(path, "its `sops` section is not as sops writes it", "Encrypt the file again.")
    return text


def _age_only(metadata: Any) -> Any:
    if not isinstance(metadata, dict):
        return metadata
    kept = {k: v for k, v in metadata.items() if k == "age" or not (v and isinstance(v, list | dict))}
    if isinstance(groups := metadata.get("key_groups"), list):
        kept["key_groups"] = [_age_only(group) for group in groups]
    return kept


def _protect_secrets(encrypted: str, plaintext: bytes, form: str, path: str) -> set[str]:
    """Protects the values that were encrypted, and no others: names and kinds must stay readable."""
    text = plaintext.decode(errors="replace")
    if form == "binary":
        secrets = {text}
    elif form in _FLAT_MAC:
        readable = {line.partition("=")[2].strip() for line in encrypted.splitlines()}
        secrets = {line.partition("=")[2].strip() for line in text.splitlines()} - readable
    else:
        secrets = set()
        documents = load_documents(encrypted.encode(), path), load_documents(plaintext, path)
        for before, after in zip(*documents, strict=False):
            was_readable = {(_keys(at), value) for at, value in scalars(before.value)}
            for at, value in scalars(after.value):
                if (_keys(at), value) not in was_readable and not _is_identity(at, after.value):
                    secrets.add(value if isinstance(value, str) else json.dumps(value))
                    # The field stays hidden even if a name has the same text.
                    if (field := _keys(at)[-1:]) not in ((), ("name",), ("namespace",), ("kind",)):
                        masks_in_force().conceal(value, str(field[0]))
    secrets.discard("")
    # Helm prints a long number as 9.18273645e+08.
    numbers = [secret for secret in secrets if re.fullmatch(r"[1-9][0-9]{6,15}", secret)]
    secrets.update(f"{n[0]}.{n[1:]}".rstrip("0").rstrip(".") + f"e+{len(n) - 1:02}" for n in numbers)
    for secret in secrets:
        protect_in_app(secret)
    return secrets


def _keys(path: FieldPath) -> FieldPath:
    return tuple(step for step in path if isinstance(step, str))  # Encrypted comments shift list items.


def _is_identity(path: FieldPath, value: Any) -> bool:
    """A file encrypted whole hides these too, but every message about the object must show them."""
    shown = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
    return path in shown and "apiVersion" in value and "kind" in value


def scalars(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars(item, (*path, step))
    else:
        yield path, value


def ciphertext_problems(manifests: list[Manifest], source: bytes) -> list[Problem]:
    """Ciphertext that reached an object by a way that decrypts nothing, such as a chart's .Files.Get."""
    suspect = may_hold_ciphertext(source) or any(mark in source for mark in _ENCODED_MARKS)
    fix = "Keep the SOPS file whole, and use it as a manifest, a generator's input or a values file."
    problems = []
    for manifest in manifests:
        for path, value in scalars(manifest.body) if suspect or is_secret(manifest.body) else ():
            if isinstance(value, str) and _holds_ciphertext(value):
                problems.append(problem_at(manifest, path, "is still encrypted with SOPS", fix, named=True))
                break
    return problems


def _holds_ciphertext(text: str) -> bool:
    if _CIPHERTEXT.search(text):
        return True
    for run in _BASE64.findall(text):
        with suppress(ValueError):
            data = base64.b64decode(run + "==").replace(b"\0", b"")  # UTF-16 has the zeros.
            if _holds_ciphertext(data.decode("latin-1")):
                return True
    return False
