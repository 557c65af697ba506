"""Where the dashboard shows an app, as seen from outside."""

from urllib.parse import quote

from gitsync.config.names import IMAGE_UPDATES


def page_of(dashboard: str, *apps: str) -> str:
    """For several apps, and for what is no app, the list of all. Empty without a dashboard."""
    home = dashboard.rstrip("/")
    if not home or len(apps) != 1 or apps[0] == IMAGE_UPDATES:
        return home and f"{home}/"
    return f"{home}/apps/{quote(apps[0], safe='', errors='replace')}"
