"""The values that one app's output must not show, and the text that it always may."""

import base64
import hashlib
import json
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

MASK = "***"

# A shorter value turns up inside other words by chance, so it is looked for only as a whole word.
MIN_LENGTH = 6
MIN_WORD_LENGTH = 4
# The least recently read values are forgotten past this, so that rotation cannot grow memory for ever.
MAX_VALUES = 100_000


def forms(secret: str) -> set[str]:
    """Raw, base64, quoted in JSON or a URL, and line by line. None for a word such as `true` or `admin`."""
    bare = secret.strip()
    if len(bare) < (MIN_LENGTH if bare.isalpha() else MIN_WORD_LENGTH):
        return set()
    encoded = base64.b64encode(secret.encode(errors="replace")).decode()
    found = {bare, encoded, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}
    return found | {line.strip() for line in secret.splitlines() if len(line.strip()) >= 2 * MIN_LENGTH}


def has_phrase(text: str, phrase: str) -> bool:
    """Whether it is there on its own, and not as a part of a longer word."""
    return phrase in text and bool(re.search(rf"(?<![^\W_]){re.escape(phrase)}(?![^\W_])", text))


class _Values:
    """Indexed by their first characters, so a search costs the length of the text, not their number."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._by_start: dict[str, tuple[str, ...]] = {}
        self._lock = threading.Lock()

    def add(self, value: str) -> None:
        with self._lock:
            if value in self._recent:
                self._recent.move_to_end(value)
                return
            self._recent[value] = None
            start = value[:MIN_WORD_LENGTH]
            self._by_start[start] = (*self._by_start.get(start, ()), value)
            if len(self._recent) > MAX_VALUES:
                oldest, _ = self._recent.popitem(last=False)
                start = oldest[:MIN_WORD_LENGTH]
                if rest := tuple(other for other in self._by_start.pop(start) if other != oldest):
                    self._by_start[start] = rest

    def __contains__(self, value: str) -> bool:
        return value in self._recent

    def all(self) -> list[str]:
        with self._lock:
            return list(self._recent)

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        for position in range(len(text) - MIN_WORD_LENGTH + 1) if self._by_start else ():
            for value in self._by_start.get(text[position : position + MIN_WORD_LENGTH], ()):
                if text.startswith(value, position):
                    yield position, value


class _Texts:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.each = frozenset(texts)
        self._joined: str | None = None

    def have(self, phrase: str) -> bool:
        if self._joined is None:
            self._joined = "\0".join(self.each)
        return has_phrase(self._joined, phrase)

    def plus(self, texts: Iterable[str]) -> "_Texts":
        new = set(texts) - self.each
        return _Texts(self.each | new) if new else self


class Masks:
    """Secrets add up over an app's renders, since a pod may still quote an old one."""

    def __init__(self) -> None:
        self._secrets, self._fields = _Values(), _Values()
        self._names, self._clear = _Texts(), _Texts()
        self._generated: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def add_secret(self, secret: str) -> None:
        for form in forms(secret):
            self._secrets.add(form)

    def secrets(self) -> list[str]:
        """In each of their forms."""
        return self._secrets.all()

    def conceal(self, value: Any, key: str = "") -> None:
        """Hides a field with just this value, however short, in sensitive objects: under `key`, or any."""
        if not isinstance(value, bool | None):
            self._fields.add(_fingerprint(value, key))

    def is_concealed(self, value: Any, key: str = "") -> bool:
        if key and _fingerprint(value, key) in self._fields:
            return True
        return _fingerprint(value, "") in self._fields and value not in self._names.each

    def show(self, names: Iterable[str], clear: Iterable[str] = ()) -> None:
        """Names are never masked. Nor is `clear` text, but for the secrets that were generated into it."""
        with self._lock:
            self._names, self._clear = self._names.plus(names), self._clear.plus(clear)

    def show_only(self, names: Iterable[str], clear: Iterable[str]) -> None:
        shown = _Texts(names), _Texts(clear)
        with self._lock:
            self._names, self._clear = shown

    def note_origins(self, *, generated: Iterable[str], written: Iterable[str] = ()) -> None:
        """Of secrets that rendered text holds: a program put them there, or the files did."""
        with self._lock:
            self._generated = self._generated.difference(written).union(generated)

    def is_name(self, phrase: str) -> bool:
        """Or a part of one, such as `db` of `shop-db`."""
        return self._names.have(phrase)

    def shows(self, text: str) -> bool:
        """Whether the app has a name or a readable field with just this text."""
        return text in self._names.each or text in self._clear.each

    def hide(self, text: str) -> str:
        parts, shown_from = [], 0
        for position, secret in self._secrets.find(text):
            end = position + len(secret)
            if end > shown_from and not self._is_public(secret, _whole_words(text, position, end)):
                if position >= shown_from:
                    parts += [text[shown_from:position], MASK]
                shown_from = end
        return "".join(parts) + text[shown_from:]

    def _is_public(self, secret: str, phrase: str) -> bool:
        if (len(secret) < MIN_LENGTH and phrase != secret) or self.is_name(phrase):
            return True
        return secret not in self._generated and self._clear.have(phrase)


def _whole_words(text: str, start: int, end: int) -> str:
    """That part of the text, with the rest of any word that it cuts."""
    while start and text[start - 1 : start + 1].isalnum():
        start -= 1
    while end < len(text) and text[end - 1 : end + 1].isalnum():
        end += 1
    return text[start:end]


def _fingerprint(value: Any, key: str) -> str:
    return hashlib.blake2b(f"{key}\0{value}".encode(errors="replace"), digest_size=16).hexdigest()
