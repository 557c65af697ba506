"""Pull requests on GitHub, GitLab and Gitea."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from gitsync.config.images import ImageUpdate
from gitsync.images.host_api import HostApi, HostRefused
from gitsync.model.errors import SourceError
from gitsync.model.objects import Json, dig
from gitsync.notify.status_hosts import HOSTS
from gitsync.source import urls
from gitsync.source.remote import Remote

PAGE_SIZE, MAX_PAGES = 50, 20

_PUBLIC = {"github.com": "github", "gitlab.com": "gitlab"}


class State(Enum):
    OPEN = auto()
    MERGED = auto()
    REFUSED = auto()


@dataclass(frozen=True)
class Pull:
    number: int
    state: State
    branch: str
    tip: str
    title: str
    body: str
    url: str


class Pulls:
    """Those of one repository, in the words that GitHub and Gitea share."""

    def __init__(self, api: HostApi, path: str) -> None:
        self.api, self.path = api, path

    @property
    def home(self) -> str:
        return f"/repos/{quote('/'.join(self.path.split('/')[-2:]))}"

    async def of_branch(self, branch: str, base: str) -> list[Pull]:
        """Never one from a fork, whose branch may have any name."""
        query = {"head": f"{self.path.split('/')[-2]}:{branch}", "base": base, "state": "all"}
        return self._own(await self._listed("pulls", query | {"per_page": str(PAGE_SIZE)}), branch, base)

    async def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        asked = {"head": branch, "base": base, "title": title, "body": body}
        return self._read(await self.api.call("POST", f"{self.home}/pulls", asked))

    async def change(self, pull: Pull, title: str, body: str, *, close: bool = False) -> None:
        asked = {"title": title, "body": body} | ({"state": "closed"} if close else {})
        await self.api.call("PATCH", f"{self.home}/pulls/{pull.number}", asked)

    async def _listed(self, kind: str, query: dict[str, str], is_size_kept: bool = True) -> list[Json]:
        found: list[Json] = []
        for page in range(1, MAX_PAGES + 1):
            items = await self.api.call("GET", f"{self.home}/{kind}?{urlencode(query)}&page={page}")
            if not isinstance(items, list):
                raise self._malformed()
            found += filter(None, items)
            if len(items) < (PAGE_SIZE if is_size_kept else 1):
                break
        return found

    def _own(self, listed: list[Json], branch: str, base: str) -> list[Pull]:
        at_home = (
            each for each in listed if dig(each, "head", "repo", "id") == dig(each, "base", "repo", "id")
        )
        pulls = (self._read(each) for each in at_home if dig(each, "base", "ref") == base)
        return [each for each in pulls if each.branch == branch]

    def _read(self, pull: Any) -> Pull:
        match pull:
            case {"number": int(number), "state": state, "head": {"ref": str(ref)} as head}:
                ended = State.MERGED if pull.get("merged_at") else State.REFUSED
                # Once its branch is deleted, Gitea has that name only in the label.
                branch = head.get("label", "") if ref.startswith("refs/pull/") else ref
                texts = (str(pull.get(key) or "") for key in ("title", "body", "html_url"))
                return Pull(number, State.OPEN if state == "open" else ended, branch, head.get("sha"), *texts)
        raise self._malformed()

    def _malformed(self) -> SourceError:
        return SourceError(f"the API at {self.api.url} gave no pull request. Check provider and apiUrl.")


class _Gitea(Pulls):
    _all: list[Json] | None = None

    async def of_branch(self, branch: str, base: str) -> list[Pull]:
        """It cannot list those of one branch, and its owner may have limited the size of a page."""
        if self._all is None:
            query = {"base_branch": base, "sort": "recentupdate", "limit": str(PAGE_SIZE)}
            self._all = [
                each
                for state in ("open", "closed")
                for each in await self._listed("pulls", query | {"state": state}, is_size_kept=False)
            ]
        return self._own(self._all, branch, base)


class _GitLab(Pulls):
    @property
    def home(self) -> str:
        return f"/projects/{quote(self.path, safe='')}"

    async def of_branch(self, branch: str, base: str) -> list[Pull]:
        query = {"source_branch": branch, "target_branch": base, "state": "all", "per_page": str(PAGE_SIZE)}
        listed = await self._listed("merge_requests", query)
        return [
            self._read(it) for it in listed if dig(it, "source_project_id") == dig(it, "target_project_id")
        ]

    async def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        asked = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return self._read(await self.api.call("POST", f"{self.home}/merge_requests", asked))

    async def change(self, pull: Pull, title: str, body: str, *, close: bool = False) -> None:
        asked = {"title": title, "description": body} | ({"state_event": "close"} if close else {})
        await self.api.call("PUT", f"{self.home}/merge_requests/{pull.number}", asked)

    def _read(self, pull: Any) -> Pull:
        match pull:
            case {"iid": int(number), "state": str(state), "source_branch": str(branch)}:
                texts = (str(pull.get(key) or "") for key in ("sha", "title", "description", "web_url"))
                known = {"merged": State.MERGED, "closed": State.REFUSED}
                return Pull(number, known.get(state, State.OPEN), branch, *texts)
        raise self._malformed()


_PROVIDERS: dict[str, type[Pulls]] = {"gitea": _Gitea, "gitlab": _GitLab, "github": Pulls}


async def pulls_of(update: ImageUpdate, remote: Remote) -> Pulls:
    """Close its `api` afterwards. An unknown host is asked for the repository in each provider's way."""
    if named := update.provider or _PUBLIC.get(urls.canonical(str(remote)).partition("/")[0]):
        return _pulls(named, update, remote)
    for provider in _PROVIDERS:
        pulls = _pulls(provider, update, remote)
        try:
            with suppress(HostRefused):
                if dig(await pulls.api.call("GET", pulls.home), "id"):
                    return pulls
        finally:
            await pulls.api.close()
    raise SourceError(
        f"no API of GitHub, GitLab or Gitea shows {remote}. Check the token, or set provider and apiUrl."
    )


def _pulls(provider: str, update: ImageUpdate, remote: Remote) -> Pulls:
    host, address, auth = HOSTS[provider], remote.address, remote.auth
    token = auth.token.read() if auth and auth.token else address.password
    if not (token := token or (address.username if address.is_http else "")):
        raise SourceError("a pull request needs a token for the host's API. Set auth.token.")
    path, name = address.path.strip("/").removesuffix(".git"), urls.canonical(str(remote)).partition("/")[0]
    site = "/".join(address.url.split("/")[:3]) if address.is_http else f"https://{name}"
    if update.api_url:
        api = update.api_url.rstrip("/")
        api += "" if api.endswith(host.api_path) or "://api." in api else host.api_path
        path = path.removeprefix(f"{urlsplit(api).path.removesuffix(host.api_path)}/".lstrip("/"))
    elif name == "github.com":
        api = host.public_api
    else:  # Only GitLab has groups within groups. For the others, the rest is where the site is served.
        api = "/".join([site, *([] if provider == "gitlab" else path.split("/")[:-2])]) + host.api_path
    if "/" not in path:
        raise SourceError(f"{remote} has no OWNER/NAME, as a pull request needs. Check the URL.")
    login = {host.token_header: host.token_prefix + token}
    return _PROVIDERS[provider](HostApi(api, login, auth.ca_file if auth else None), path)
