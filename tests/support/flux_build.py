"""What `flux build kustomization` gives with no cluster."""

import subprocess

from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.tools.install import ensure_program

_OWN_LABELS = ("kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace")


def flux_build(kustomization, source, folder):
    """`source` is a copy that Flux may write to. `folder` is another place for files."""
    (file := folder / "built.yaml").write_text(dump_yaml(kustomization))
    metadata, path = kustomization["metadata"], kustomization["spec"].get("path", "").lstrip("/")
    command = [ensure_program("flux"), "build", "kustomization", metadata["name"], "--dry-run"]
    command += ["-n", metadata["namespace"], "--path", source / path, "--kustomization-file", file]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr
    bodies = [document.value for document in load_documents(done.stdout, "flux")]
    for each in (body["metadata"] for body in bodies):
        labels = {key: value for key, value in each.pop("labels").items() if key not in _OWN_LABELS}
        each |= {"labels": labels} if labels else {}
    return bodies


def all_rendered(found):
    """With the declarations, and Flux's own controllers."""
    render = found.render
    return [*found.objects, *(each.body for each in (*render.declarations, *render.controllers))]
