"""Flux's resources for image automation, as its own command writes them."""

GROUP = "image.toolkit.fluxcd.io/v1"


def resource(api_version, kind, name, namespace, spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def git_repository(namespace, url, **spec):
    spec = {"url": url, "interval": "1m0s", "ref": {"branch": "main"}} | spec
    return resource("source.toolkit.fluxcd.io/v1", "GitRepository", "deploy", namespace, spec)


def image_repository(namespace, image, **spec):
    spec = {"image": image, "interval": "1s", "insecure": True} | spec
    return resource(GROUP, "ImageRepository", "web", namespace, spec)


def policy(namespace, name="web", **spec):
    spec = {"imageRepositoryRef": {"name": "web"}, "policy": {"semver": {"range": "1.x"}}} | spec
    return resource(GROUP, "ImagePolicy", name, namespace, spec)


def automation(namespace, commit=None, push=None, **spec):
    git = {"commit": {"author": {"name": "fluxcdbot", "email": "bot@example.com"}} | (commit or {})}
    spec = {
        "interval": "30m",
        "sourceRef": {"kind": "GitRepository", "name": "deploy"},
        "git": git | ({"push": push} if push else {}),
        "update": {"path": "./app", "strategy": "Setters"},
    } | spec
    return resource(GROUP, "ImageUpdateAutomation", "images", namespace, spec)


def secret(namespace, name, **values):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}


def marked(namespace, tag, policy="web"):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n"
    return head + f'  key: {tag} # {{"$imagepolicy": "{namespace}:{policy}:tag"}}\n'
