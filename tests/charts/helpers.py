import base64

from gitsync.model.yamltext import dump_yaml

CHART = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}


def commit_chart(project, *templates, **values):
    """Each template is text or an object."""
    texts = [each if isinstance(each, str) else dump_yaml(each) for each in templates]
    files = {"Chart.yaml": CHART, "values.yaml": values, "templates/all.yaml": "\n---\n".join(texts)}
    return project.repo.commit({f"app/{name}": content for name, content in files.items()})


def map_of(name="out", **expressions):
    """A ConfigMap's template, with each of these expressions as text."""
    lines = "".join(f"\n  {key}: {{{{ {each} | toString | quote }}}}" for key, each in expressions.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:{lines}\n"


def secret_of(name="login", **expressions):
    return map_of(name, **expressions).replace("ConfigMap", "Secret").replace("\ndata:", "\nstringData:")


def data(project, name="out"):
    return (project.get("ConfigMap", name) or {}).get("data")


def texts(project, name="login"):
    encoded = (project.get("Secret", name) or {}).get("data", {})
    return {key: base64.b64decode(each).decode() for key, each in encoded.items()}


def put(project, body):
    project.cluster.apply(body | {"metadata": body["metadata"] | {"namespace": project.namespace}})


def healthy(project, **options):
    result = project.sync(**options)
    assert result.outcome == "healthy", result.message
    return result


def failure(project, **options):
    mark, result = project.cluster.mark(), project.sync(**options)
    assert (result.outcome, project.cluster.writes_since(mark)) == ("failed", [])
    return result.message
