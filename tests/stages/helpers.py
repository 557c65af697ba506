"""An app with stages, on namespaces that stand for clusters."""

from gitsync.sandbox.folder import kubeconfig_text
from tests.support.manifests import deployment
from tests.support.project import APP
from tests.support.waiting import eventually


class Places:
    """Each name has a namespace. As a cluster, it is a kubeconfig whose context has that namespace."""

    def __init__(self, project, *names):
        self.project, self.namespaces = project, {name: project.cluster.new_namespace() for name in names}

    def cluster(self, name, **labels):
        sandbox, path = self.project.cluster.sandbox, self.project.config.with_name(f"{name}.kubeconfig")
        path.write_text(
            kubeconfig_text(sandbox.server, sandbox.ca_file, sandbox.token, self.namespaces[name])
        )
        return {"name": name, "labels": labels, "kubeconfig": str(path)}

    def stage(self, name, **settings):
        return {"name": name, "namespace": self.namespaces[name]} | settings

    def get(self, place, kind="Deployment", name="web"):
        return self.project.cluster.get(kind, name, self.namespaces[place])

    def tag(self, place):
        web = self.get(place)
        return web and web["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2]

    def reaches(self, place, tag):
        eventually(lambda: self.tag(place) == tag)


def release(project, tag, app=APP):
    return project.commit(deployment("web", tag), app=app, message=f"Release {tag}")


def stage_when(project, name, saying="", app=APP, **fields):
    """Waits until `status -o json` would give the stage these values, and says that it waits for that."""
    seen = []

    def matches():
        view = project.view(app)
        seen[:] = [each.as_json() for each in (view.stages if view else ()) if each.name == name]
        return seen and fields.items() <= seen[0].items() and saying in seen[0]["waitingFor"]

    try:
        eventually(matches)
    except AssertionError:
        raise AssertionError(f"{name} never had {fields} {saying!r}: {seen}") from None
    return seen[0]


def arrives(project, revision, app=APP):
    """Everywhere."""
    try:
        eventually(
            lambda: (view := project.view(app)) and view.ok and view.status.healthy_revision == revision
        )
    except AssertionError:
        raise AssertionError(project.view(app) and project.view(app).as_json()) from None


def succeeds(project, *arguments):
    done = project.command(*arguments)
    assert done.code == 0, done.out + done.err
    return done
