"""Which images are followed, and where their new tags are written."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from gitsync.config.base import Duration, Internal, SecretRef, Section
from gitsync.config.names import is_artifact, is_remote, normalise_path
from gitsync.config.source import Auth
from gitsync.model.durations import parse_duration
from gitsync.model.versions import check_range

POLICY_NAME = r"\w[\w.-]{,252}"
# In `extract`: $1, $name or ${name}.
GROUP = re.compile(r"\$(?:\{(\w+)\}|(\w+))")

_IMAGE = re.compile(r"(?:[\w.-]+(?::\d{1,5})?/)?[a-z0-9][a-z0-9_.-]*(?:/[a-z0-9][a-z0-9_.-]*)*", re.ASCII)
_BAD_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-+./]|[./]$|^@?$|^refs/")

_Age = Annotated[
    float,
    BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value),
    Field(ge=0),
    WithJsonSchema({"type": ["string", "number"], "examples": ["10m", "3d"]}),
]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


class ImagePolicy(Section):
    """A policy needs `semver` or `pattern`."""

    name: str
    """What markers call it. NAMESPACE:NAME answers only to Flux's markers of that namespace."""
    image: str
    """The image without a tag, such as registry.example.com/shop/web."""
    semver: str | None = None
    """The newest tag in this range, such as 1.x."""
    pattern: str | None = None
    """A regular expression. Only the tags that hold a match count."""
    exclude: tuple[str, ...] = ()
    """Regular expressions. A tag that holds a match of one does not count."""
    extract: str | None = None
    """What is compared, such as `$ts` or `$2.$1`. By default the pattern's only group, or the tag."""
    order: Literal["natural", "numerical", "alphabetical"] = "natural"
    """How tags are compared without `semver`. `natural` reads each run of digits as a number."""
    descending: bool = False
    """The least tag in that order is the newest."""
    min_age: _Age = 0
    """How long gitsync must have seen a tag, with the same digest, before it is written."""
    pin_digest: bool = False
    """Add the digest to each whole reference."""
    follow_digest: bool = True
    """Write the new digest of a tag that was pushed again."""
    suspend: bool = False
    """The policy writes nothing."""
    auth: Auth | None = None
    """The credentials for the registry."""
    plain_http: bool = False
    """Reach the registry without TLS."""

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(f"(?:{POLICY_NAME}:)?{POLICY_NAME}", name, re.ASCII):
            raise ValueError(f"{name!r} is not a policy's name; use letters, digits, dots and hyphens")
        return name

    @field_validator("image")
    @classmethod
    def _is_an_image(cls, image: str) -> str:
        if not _IMAGE.fullmatch(image):
            raise ValueError("write HOST/NAME in lower case, with no scheme, credentials, tag or digest")
        return image

    @field_validator("semver")
    @classmethod
    def _is_a_range(cls, wanted: str | None) -> str | None:
        if wanted is not None:
            check_range(wanted)
        return wanted

    @field_validator("pattern", "exclude")
    @classmethod
    def _compile(cls, value: Any) -> Any:
        for pattern in [value] if isinstance(value, str) else value or ():
            _compiled(pattern)
        return value

    @model_validator(mode="after")
    def _has_one_order(self) -> Self:
        if self.semver is None and self.pattern is None:
            raise ValueError("give semver or pattern, so that gitsync knows which tags count")
        if self.semver is not None and (self.order != "natural" or self.descending):
            raise ValueError("a range has its own order; remove order and descending")
        pattern = _compiled(self.pattern or "")
        if self.extract is None and self.semver is None and len(pattern.groupindex) != 1 < pattern.groups:
            raise ValueError("the pattern has several groups; say in extract which one counts, as in $2")
        for name in (braced or bare for braced, bare in GROUP.findall(self.extract or "")):
            if name not in pattern.groupindex and not (name.isdecimal() and int(name) <= pattern.groups):
                raise ValueError(f"extract uses ${name}, and the pattern has no such group")
        return self


class Author(Section):
    name: str = Field(default="gitsync", pattern=r"^[^<>\x00-\x1f]+$")
    """The name in commits."""
    email: str = Field(default="gitsync@localhost", pattern=r"^[^<>\x00-\x20]+$")
    """The address in commits."""


class SigningKey(Section):
    ssh_key: SecretRef | None = None
    """An SSH private key. Signing with it needs the program ssh-keygen."""
    gpg_key: SecretRef | None = None
    """An armoured OpenPGP private key. Signing with it needs the program gpg."""
    passphrase: SecretRef | None = None
    """The key's passphrase."""

    @model_validator(mode="after")
    def _is_one_key(self) -> Self:
        if (self.ssh_key is None) == (self.gpg_key is None):
            raise ValueError("give either sshKey or gpgKey")
        return self


class Automation(Section):
    """What an update that is declared in Git has besides its settings."""

    root: str
    namespace: str
    name: str
    is_limited: bool  # the app that holds it has limits
    template: str = ""  # of the commit's message
    template_values: dict[str, str] = {}
    also_to: str = ""  # a further ref that gets each commit
    push_options: tuple[str, ...] = ()


class ImageUpdate(Section):
    repo: str
    """A Git URL."""
    ref: str | None = None
    """The branch to update; by default the remote's HEAD."""
    path: str = "."
    """Only markers below this directory count."""
    interval: Duration = 60
    """How often the daemon looks for new tags."""
    auth: Auth | None = None
    """Credentials that may push. A pull request needs `token` or `githubApp`."""
    author: Author = Author()
    """The author of the commits."""
    signing_key: SigningKey | None = None
    """The key that signs the commits."""
    pull_request: bool = False
    """Open a pull request from the branch gitsync/images-REF, in place of pushing to `ref`."""
    per_policy: bool = False
    """One pull request for each policy."""
    push_branch: str | None = None
    """Push to this branch in place of `ref`, or use it for the pull request."""
    provider: Literal["github", "gitlab", "gitea"] | None = None
    """For pull requests. By default the host is asked."""
    api_url: str | None = Field(default=None, pattern=r"^https?://[^@\s]+$")
    """The host's API, where it is not at the repository's address."""
    policies: tuple[ImagePolicy, ...] = Field(min_length=1)
    """Which images to follow."""

    declared: Internal[Automation | None] = None

    @field_validator("repo")
    @classmethod
    def _is_a_git_url(cls, repo: str) -> str:
        if not is_remote(repo) or is_artifact(repo):
            raise ValueError("give a Git URL, starting with https://, http://, ssh://, file:// or USER@HOST:")
        return repo

    @field_validator("ref", "push_branch")
    @classmethod
    def _is_a_branch(cls, ref: str | None) -> str | None:
        branch = ref and ref.removeprefix("refs/heads/")
        if branch is not None and _BAD_BRANCH.search(branch):
            raise ValueError(f"{ref!r} is not a branch; gitsync can write only to one")
        return None if branch == "HEAD" else branch

    @field_validator("path")
    @classmethod
    def _is_inside(cls, path: str) -> str:
        return normalise_path(path)

    @field_validator("policies")
    @classmethod
    def _names_differ(cls, policies: tuple[ImagePolicy, ...]) -> tuple[ImagePolicy, ...]:
        names = [each.name for each in policies]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two policies are named {twice}; give each its own name")
        return policies

    @model_validator(mode="after")
    def _can_propose(self) -> Self:
        if not self.pull_request and self.per_policy:
            raise ValueError("perPolicy is for pull requests; set pullRequest: true")
        if self.pull_request and self.repo.lower().startswith("file:") and not self.api_url:
            raise ValueError("a file:// repository has no pull requests; set pushBranch instead")
        if self.pull_request and self.push_branch is not None and self.push_branch == self.ref:
            raise ValueError("a pull request needs a branch of its own; change pushBranch")
        return self
