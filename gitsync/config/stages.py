"""The stages that a revision walks through, and what marks an app as one target of another."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from gitsync.config.base import Duration, Internal, Section

# One revision moves through all stages, so they share the source.
NOT_OF_A_STAGE = (
    *("name", "stages", "children", "interval", "sync"),
    *("repo", "ref", "semver", "tagFilter", "auth", "plainHttp", "submodules", "signedBy"),
)


def valid_count(value: int | str) -> int | str:
    number = str(value).removesuffix("%")
    if not number.isdecimal() or len(number) > 9 or (str(value).endswith("%") and int(number) > 100):
        raise ValueError("give a number of targets, or a share of them such as 25%")
    return value


Count = Annotated[int | str, AfterValidator(valid_count)]


def count_of(value: int | str, total: int) -> int:
    """A share never rounds to zero."""
    number = int(str(value).removesuffix("%"))
    return max(math.floor(total * number / 100), bool(number)) if str(value).endswith("%") else number


class Stage(Section):
    """A stage also takes the settings of an app, except `children`, `interval`, `sync` and those that choose
    the source. Mappings merge with the app's."""

    name: str
    """The stage's name, for `--stage`."""
    soak: Duration | None = None
    """How long a revision must be healthy here, without a break, before it moves on."""
    approval: Literal["automatic", "manual"] = "automatic"
    """With `manual`, a revision enters this stage only by `gitsync promote`."""
    max_parallel: Count | None = None
    """How many targets take a new revision at once: a number or a percentage. By default all."""
    max_unavailable: Count = 0
    """How many targets may be unreachable while a revision passes: a number or a percentage."""

    # The app's fields that differ in this stage, each with its whole value.
    overrides: Internal[dict[str, Any]] = {}


class Member(Section):
    """What an app has besides its settings if it is one target of a fleet."""

    stage: str = ""
    cluster: str = ""
    follows: str | None = None  # the fleet's ref or range
    placement: int = 0  # in a stage, the decision that gave it its revision
    is_rollback: bool = False
    is_stopped: bool = False  # it must not start on that revision
