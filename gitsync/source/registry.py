"""One repository of an OCI registry. All that it gives has been checked against its digest."""

import re
from collections.abc import AsyncIterator
from urllib.parse import urlencode, urljoin

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from gitsync.model.errors import SourceError
from gitsync.source import http
from gitsync.source.http import Answer, Endpoint, NoTls
from gitsync.source.logins import DOCKER_HUB, Login

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_PAGES = 1000
MAX_TAGS = 200_000

_ADDRESS = re.compile(r"oci://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/([a-z0-9][\w.-]*(?:/[a-z0-9][\w.-]*)*)/?")
_TAG = re.compile(r"\w[\w.-]{,127}", re.ASCII)
_MANIFESTS = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
)


class _Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)

    media_type: str = Field(default="", max_length=255, pattern="^[ -~]*$")
    annotations: dict[str, str] | None = None

    def note(self, name: str) -> str:
        return (self.annotations or {}).get(name, "")


class Descriptor(_Document):
    digest: str = Field(pattern=f"^{DIGEST.pattern}$")
    size: int = Field(ge=0)


class Manifest(_Document):
    """Or an index, which has `manifests`."""

    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None

    @classmethod
    def read(cls, data: bytes) -> "Manifest":
        try:
            return cls.model_validate_json(data)
        except ValidationError:
            raise SourceError("the registry's answer is not an OCI manifest. Check the address.") from None

    @property
    def found(self) -> str:
        """What it holds, for a message."""
        types = dict.fromkeys(layer.media_type for layer in self.layers or ())
        return ", ".join(list(types)[:5]) or self.media_type or "no layers"


class Registry:
    """Its errors hold the cause and the next step. The caller says what was being fetched."""

    def __init__(self, endpoint: Endpoint) -> None:
        if not (address := _ADDRESS.fullmatch(endpoint.url)):
            raise SourceError(f"{endpoint.url} is not a repository. Write oci://HOST/NAME, in lower case.")
        host, port, name = address.groups("")
        if host in DOCKER_HUB:
            host, name = DOCKER_HUB[0], name if "/" in name else f"library/{name}"
        self.endpoint, self.host, self.name = endpoint, host + port, name
        self._base = f"{'http' if endpoint.plain_http else 'https'}://{host}{port}/v2/{name}/"
        self._authorization: dict[str, str] = {}

    async def tags(self) -> list[str]:
        """All of them, or an error. A `_` is given as the `+` that it stands for in a version."""
        tags: list[str] = []
        async for page in self._pages("tags/list"):
            match _json(page) if page.status == 200 else http.refusal(page.status):
                case {"tags": list() | None as listed}:
                    tags += (tag.replace("_", "+") for tag in listed or () if isinstance(tag, str))
                case SourceError() as error:
                    raise error
                case _:
                    raise SourceError("the registry's answer is not a list of tags. Check the address.")
            if len(tags) > MAX_TAGS:
                raise SourceError(f"it has over {MAX_TAGS:,} tags. Delete some, or name one.")
        return tags

    async def digest_of(self, tag: str) -> str | None:
        """None if there is no such tag."""
        if not _TAG.fullmatch(tag := tag.replace("+", "_")):
            raise SourceError(f"{tag[:130]!r} is not a tag. Give a tag, or a digest as sha256:HEX.")
        answer = await self._get(f"manifests/{tag}", method="HEAD")
        if answer.status == 200 and DIGEST.fullmatch(said := answer.headers.get("docker-content-digest", "")):
            return said
        if answer.status in (200, 405, 501):
            answer = await self._get(f"manifests/{tag}")
        if answer.status not in (200, 404):
            raise http.refusal(answer.status)
        return answer.digest or None

    async def manifest(self, digest: str) -> bytes:
        return _checked(await self._get(f"manifests/{digest}"), digest)

    async def blob(self, layer: Descriptor, max_bytes: int) -> bytes:
        if layer.size > max_bytes:
            raise SourceError(f"a layer has {layer.size:,} bytes, over the limit of {max_bytes:,}. Split it.")
        return _checked(await self._get(f"blobs/{layer.digest}", layer.size), layer.digest)

    async def referrers(self, digest: str) -> list[Descriptor]:
        found: list[Descriptor] = []
        async for page in self._pages(f"referrers/{digest}"):
            if page.status in (400, 404, 405) and not found:  # Without that API, a tag holds the list.
                listed = await self.digest_of(digest.replace(":", "-"))
                return (Manifest.read(await self.manifest(listed)).manifests or []) if listed else []
            if page.status != 200:
                raise http.refusal(page.status)
            found += Manifest.read(page.body).manifests or ()
        return found

    async def _pages(self, path: str) -> AsyncIterator[Answer]:
        for _ in range(MAX_PAGES):
            yield (page := await self._get(path))
            if not page.next_page:
                return
            path = urljoin(page.url, page.next_page)
        raise SourceError(f"the registry's list has over {MAX_PAGES} pages. Delete some tags, or name one.")

    async def _get(self, path: str, max_bytes: int = MAX_DOCUMENT_BYTES, method: str = "GET") -> Answer:
        async def ask() -> Answer:
            url = urljoin(self._base, path)
            login = self._authorization if http.is_same_origin(url, self._base) else {}
            headers = {"Accept": f"{_MANIFESTS}, */*;q=0.1", **login}
            return await http.request(url, headers, self.endpoint.ca_file, max_bytes, method=method)

        try:
            answer = await ask()
        except NoTls:
            if not http.is_loopback(self._base):  # As Docker does: there, nobody is on the way.
                raise
            self._base = self._base.replace("https://", "http://", 1)
            answer = await ask()
        if (
            answer.status == 403 and self._authorization
        ):  # So some registries refuse a login that has expired.
            self._authorization = {}
            answer = await ask()
        if answer.status == 401 and http.is_same_origin(answer.url, self._base):
            self._authorization = await self._authorize(answer.headers.get("www-authenticate", ""))
            answer = await ask()
        return answer

    async def _authorize(self, challenge: str) -> dict[str, str]:
        login = self.endpoint.login()
        fields = {name.lower(): value for name, value in re.findall(r'(\w+)="([^"]*)"', challenge)}
        if challenge.lower().startswith("bearer") and "realm" in fields:
            return {"Authorization": f"Bearer {await self._token(fields, login)}"}
        return {"Authorization": login.basic} if login else {}

    async def _token(self, challenge: dict[str, str], login: Login | None) -> str:
        realm, ca_file = challenge["realm"], self.endpoint.ca_file
        if self._base.startswith("https://") and not realm.startswith("https://"):
            raise SourceError("the registry's token service has no TLS. Correct the registry's settings.")
        asked = {"service": challenge.get("service", ""), "scope": f"repository:{self.name}:pull"}
        if login and login.is_refresh_token:
            form = asked | {"grant_type": "refresh_token", "refresh_token": login.password}
            form["client_id"] = "gitsync"
            answer = await http.request(realm, {}, ca_file, MAX_DOCUMENT_BYTES, method="POST", form=form)
        else:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(asked)}"
            headers = {"Authorization": login.basic} if login else {}
            answer = await http.request(url, headers, ca_file, MAX_DOCUMENT_BYTES)
        if answer.status != 200:
            raise http.refusal(answer.status)
        match _json(answer):
            case {"token": str(token)} | {"access_token": str(token)} if re.fullmatch(r"[!-~]+", token):
                return token
        raise SourceError("the registry's token service gave no token. Check its status, and try again.")


def _json(answer: Answer) -> object:
    try:
        return orjson.loads(answer.body)
    except ValueError:
        return None


def _checked(answer: Answer, digest: str) -> bytes:
    if answer.status != 200:
        raise http.refusal(answer.status)
    if answer.digest != digest:
        raise SourceError(f"what the registry sent does not have the digest {digest[:19]}. Push it again.")
    return answer.body
