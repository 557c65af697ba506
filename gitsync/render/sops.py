"""Decrypts SOPS files with the real sops, through pipes, and keeps ciphertext out of what is rendered."""

import asyncio
import base64
import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gitsync.config.decryption import Decryption
from gitsync.model.errors import ManifestError, Problem, ToolError, UsageError
from gitsync.model.fields import ABSENT, FieldPath, with_field
from gitsync.model.objects import Manifest, dig
from gitsync.model.redact import is_secret, masks_in_force, protect_in_app
from gitsync.model.yamltext import MAX_BYTES, decode, dump_yaml, load_documents
from gitsync.render.checkout import refusal
from gitsync.render.checks import problem_at
from gitsync.render.job import Downloads, Job
from gitsync.render.reads import Kind, Subject
from gitsync.render.sops_access import access
from gitsync.render.sops_keys import MAX_NAME, Choice, KeyType, choose_keys
from gitsync.render.sops_section import read_section, with_section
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
_BAD_VALUE, _BAD_MAC, _NO_KEY = 25, 51, 128  # exit statuses of sops
# What takes the place of a value that cannot be decrypted, as written and as a Secret's `data` gives it.
STAND_INS = (base64.b64encode(b"gitsync-stand-in").decode(), "gitsync-stand-in")
MAX_SERVICE_KEYS = 32
MAX_KEYS_SHOWN = 5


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
    if job.app.declared and job.app.declared.lacks_keys:
        job.notices.append(f"{path} stays encrypted, as its key is in the cluster")
        return _with_stand_ins(data, form, path)
    is_root = job.app.children and not job.app.declared
    if job.app.decryption is None and is_root and job.downloads is not Downloads.ALL:  # only a survey
        job.notices.append(f"{path} stays encrypted. To sync it, give this app `decryption`")
        return _with_stand_ins(data, form, path)
    if job.app.decryption is None:
        fix = "Set `decryption` on the app, as in `decryption: {ageKey: {file: PATH}}`, or exclude the file."
        raise refusal(path, "it is encrypted with SOPS, and the app has no key", fix)
    text = decode(data).replace("\r\n", "\n")
    file = _File(path, text, form, has_mark=data.startswith(codecs.BOM_UTF8))
    # Any key that fits gives the same plaintext.
    with job.reads.reading(Subject(Kind.KEY, path), version="fits"):
        plaintext = await _decrypt(job, file, job.app.decryption)
    job.decrypted |= await asyncio.to_thread(_protect_secrets, text, plaintext, form, path)
    return plaintext


def _with_stand_ins(data: bytes, form: str, path: str) -> bytes:
    text = _CIPHERTEXT.sub(STAND_INS[0], decode(data))
    if form not in ("yaml", "json"):
        return text.encode()
    values = (document.value for document in load_documents(text.encode(), path))
    return "---\n".join(dump_yaml(with_field(each, ("sops",), ABSENT)) for each in values).encode()


class _File(NamedTuple):
    path: str
    text: str
    form: str
    has_mark: bool  # a byte order mark, which `text` lacks


async def _decrypt(job: Job, file: _File, decryption: Decryption) -> bytes:
    choice, attempts = await asyncio.to_thread(_attempts, file, decryption)
    for attempt, text in attempts:
        done = await _try_keys(job, file, text, attempt, decryption)
        if done.returncode == 0:
            return done.stdout
        if done.returncode != _NO_KEY:
            break
    raise refusal(file.path, *_explained(done, choice))


def _attempts(file: _File, decryption: Decryption) -> tuple[Choice, list[tuple[Choice, str]]]:
    """The allowed keys, and at least one set of them to try, each with the text for sops. Blocks."""
    path, text, form, _ = file
    try:
        choice = choose_keys(read_section(text, form, path), decryption)
        attempts = [(each, with_section(text, form, path, each.section())) for each in choice.attempts()]
    except ValueError:
        raise refusal(
            path, "its `sops` section is not as sops writes it", "Encrypt the file again."
        ) from None
    if sum(bool(key.host) for key in choice.keys) > MAX_SERVICE_KEYS:
        cause = f"it lists more than {MAX_SERVICE_KEYS} keys of key services"
        raise refusal(path, cause, "Remove some with `sops updatekeys`.")
    if not attempts:
        cause = "the app may use none of its SOPS keys"
        if choice.open_groups:
            cause = f"it needs {choice.needed} key groups, and the app may use keys of {choice.open_groups}"
        fix = "Allow a key in the app's `decryption`, or add one of the app's keys with `sops updatekeys`."
        raise refusal(path, cause + _not_allowed(choice), fix)
    return choice, attempts


async def _try_keys(job: Job, file: _File, text: str, choice: Choice, decryption: Decryption) -> Completed:
    formats = "--input-type", file.form, "--output-type", file.form
    argv = [str(find_program("sops")), "decrypt", *formats, "/dev/stdin"]
    try:
        async with access(job, choice, decryption) as env:
            run = partial(
                run_program,
                argv,
                cwd="/",
                env=env,
                timeout=TIMEOUT,
                max_output=MAX_BYTES,
                has_slot=bool(choice.hosts),
            )
            done = await run(stdin=text.encode())
            if done.returncode == _BAD_VALUE and file.form == "dotenv" and file.has_mark:
                # A mark from before the encryption is part of the first name, which sops authenticates.
                done = await run(stdin=codecs.BOM_UTF8 + text.encode())
            return done
    except UsageError as error:
        raise refusal(file.path, f"it is encrypted with SOPS, but {error}", "Check `decryption`.") from None
    except ToolError as error:
        if not choice.hosts:
            raise
        raise refusal(file.path, str(error).partition(". ")[0], _service_advice(choice)) from None


def _explained(done: Completed, choice: Choice) -> tuple[str, str]:
    """The cause and the fix."""
    # sops draws a tree of its keys' errors, between two pieces of general advice.
    said = " ".join(re.sub(r"(?m)^\s*(?:- )?\|", "", done.stderr).split())
    said = said.partition("FAILED ")[2].partition(" Recovery failed because")[0] or said
    if done.returncode == _BAD_MAC:
        cause = "it was changed after it was encrypted (its MAC does not match)"
        fix = "Edit it only with `sops edit`."
    elif "failed to parse" in said and "identit" in said:
        cause, fix = "the app's key is not an age identity", "It should hold an AGE-SECRET-KEY- line."
    elif done.returncode != _NO_KEY:
        cause, fix = complaint(done.stderr, done.returncode), "Check it with `sops decrypt`."
    elif choice.hosts:
        cause, fix = complaint(said, done.returncode), _service_advice(choice)
    elif "gpg-agent" in said:
        cause, fix = "the app's PGP key has a passphrase", "Export the key without one."
    elif "could not load secring" in said:
        cause, fix = "the app's PGP key is damaged, or of a kind that sops cannot read", "Export it again."
    else:
        types = " or ".join(sorted("PGP" if each is KeyType.PGP else each for each in choice.types))
        cause = f"the app's {types} key is not one of its recipients"
        if choice.needed > 1:
            cause += f" in {choice.needed} key groups"
        cause, fix = cause + _not_allowed(choice), "Add the key's recipient with `sops updatekeys`."
    return f"sops cannot decrypt it: {cause}", fix


def _service_advice(choice: Choice) -> str:
    return f"Check that {' or '.join(choice.hosts)} answers, and lets the app decrypt with the file's key."


def _not_allowed(choice: Choice) -> str:
    names = [repr(name[:MAX_NAME]) for name in choice.refused[:MAX_KEYS_SHOWN]]
    more = ", ..." if len(choice.refused) > len(names) else ""
    return f" (not allowed: {', '.join(names)}{more})" if names else ""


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
