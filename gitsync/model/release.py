"""What a chart is told of its release. gitsync stores no Helm release, only this."""

from dataclasses import dataclass

EVERY_LOOKUP = "*"


@dataclass(frozen=True, slots=True)
class Release:
    chart: str  # the release's name, and the chart's folder below the app's path
    files: str  # a digest of the chart and its committed values
    values: str  # a keyed digest of the values that may be secret
    number: int = 1  # `.Release.Revision`; 1 is the install
    # The lookups that found none of the app's own objects when it was first rendered. They find none in a
    # later render of the same release either, or applying a render would change it. None while it is new.
    missed: tuple[str, ...] | None = None
