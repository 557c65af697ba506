"""What a user can see of a daemon and its cluster."""

from tests.support.project import APP
from tests.support.waiting import eventually

# Seconds. Ample for a busy machine, and less than the time limits of requests, fetches and downloads.
PATIENCE = 30
QUICK = {"interval": "0.3s"}
GREEN = {"sync": "Synced", "health": "Healthy"}


def soon(condition):
    return eventually(condition, PATIENCE)


def shown(project, app=APP):
    """As in `status -o json`, without the cost of a process. Empty for an app with no record."""
    view = project.view(app)
    return view.as_json() if view else {}


def shows(project, app=APP, saying="", timeout=PATIENCE, **fields):
    """Waits until the app is shown with these values, and its message says that."""
    seen = {}

    def matches():
        seen.update(shown(project, app))
        return fields.items() <= seen.items() and saying in seen.get("message", "")

    try:
        eventually(matches, timeout)
    except AssertionError:
        seen.pop("objects", None)
        raise AssertionError(f"{app} never showed {fields} {saying!r}: {seen}") from None
    return seen


def green_at(project, revision, *apps, timeout=PATIENCE):
    for app in apps or [APP]:
        shows(project, app, timeout=timeout, healthyRevision=revision, **GREEN)


def output(project, *arguments):
    """Of a command that must succeed."""
    done = project.command(*arguments)
    assert done.code == 0, done.out + done.err
    return done


def listed(project):
    return {each["name"]: each for each in project.command("status", "-o", "json").json["apps"]}


def tag(project, name="web"):
    """Of a Deployment's image; None while the Deployment is missing."""
    body = project.get("Deployment", name)
    return body and body["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2]


def written(project, mark):
    return [each.name for each in project.cluster.writes_since(mark)]


def jobs_started(cluster, mark):
    return [each.name for each in cluster.writes_since(mark) if each.resource == "jobs" and each.code == 201]


def told_of_drift(slack, name):
    return any("Drift" in text and f"/{name}" in text for text in slack.texts)


def with_startup_code(folder, code):
    """The environment in which Python runs this code before gitsync starts."""
    (folder / "startup").mkdir()
    (folder / "startup/sitecustomize.py").write_text(code)
    return {"PYTHONPATH": folder / "startup"}
