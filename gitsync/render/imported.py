"""What Flux or Argo CD does to an app's files before it builds them, for an app with `flux` or `argocd`.

An import sees no repository, and a repository changes afterwards, so this is done for each revision.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gitsync.config.app import App
from gitsync.config.rendering import ArgoCd, Flux
from gitsync.model.objects import Json
from gitsync.model.yamltext import dump_yaml
from gitsync.render.argocd_source import read_overrides, with_images, with_parameters
from gitsync.render.checkout import Checkout, inside, refusal
from gitsync.render.edited_tree import Edits, Overlay
from gitsync.render.plain import CHART, KUSTOMIZATIONS
from gitsync.render.sourceignore import ignored_files
from gitsync.source.listing import join
from gitsync.source.tree import Tree


class Prepared(NamedTuple):
    """The settings and the files to render in place of the app's own."""

    app: App
    overlay: Overlay


def prepare(app: App, tree: Tree) -> Prepared:
    """Blocks. Raises ManifestError for what the other tool would have honoured and gitsync cannot."""
    ignored: dict[str, None] = dict.fromkeys(ignored_files(tree, app.flux.ignore)) if app.flux else {}
    checkout = Checkout(Overlay.of(tree, ignored).over(tree))
    found = checkout.find(inside("", app.path.lstrip("/"), "the app's `path`"))
    written: Edits = {}
    if found and not app.renderer and not app.helm.chart:
        if not found.is_directory:
            raise refusal(found.path, "with `flux` or `argocd`, the app's `path` is a folder", "Name one.")
        names = checkout.children(found.path)
        if app.helm.release_name and CHART in names:
            # The resource asked for Helm, so a kustomization beside the chart does not count.
            ignored |= {join(found.path, name): None for name in KUSTOMIZATIONS if name in names}
            checkout = Checkout(Overlay.of(tree, ignored).over(tree))
        if app.flux:
            app, written = _as_flux(app, app.flux, checkout, found.path)
        elif app.argocd:
            app, written = _as_argo_cd(app, app.argocd, checkout, found.path)
    return Prepared(app, Overlay.of(tree, {**ignored, **written}))


def _as_flux(app: App, settings: Flux, checkout: Checkout, directory: str) -> tuple[App, Edits]:
    file = _kustomization_in(checkout, directory)
    if app.helm.release_name and CHART in checkout.children(directory):  # from a HelmRelease
        if settings.target_namespace:
            raise refusal(directory, "`flux.targetNamespace` is not for a chart", "Use `namespace`.")
        return app, {}
    if file and not (settings.target_namespace or app.patches):
        return app, {}
    body = _read(checkout, file) if file else {"resources": list(_resources(checkout, directory, "./"))}
    if not file and not body["resources"]:  # An empty kustomization would pass for a wish to have no objects.
        return app.model_copy(update={"exclude": ("*",), "patches": ()}), {}
    if settings.target_namespace:
        body |= {"namespace": settings.target_namespace}
    return _with_patches(app, file or join(directory, KUSTOMIZATIONS[0]), body)


def _resources(checkout: Checkout, directory: str, shown: str) -> Iterator[str]:
    """Those of the kustomization that Flux makes up where there is none. It passes over JSON and links."""
    for name, entry in checkout.children(directory).items():
        path = join(directory, name)
        if entry.kind == "directory" and not _kustomization_in(checkout, path):
            yield from _resources(checkout, path, f"{shown}{name}/")
        elif entry.kind == "directory" or (entry.kind != "link" and name.endswith((".yaml", ".yml"))):
            yield shown + name


def _as_argo_cd(app: App, settings: ArgoCd, checkout: Checkout, directory: str) -> tuple[App, Edits]:
    overrides = read_overrides(checkout, directory, settings)
    file = _kustomization_in(checkout, directory)
    is_chart = not file and CHART in checkout.children(directory)
    if overrides.images and not file:
        raise overrides.refused("it sets kustomize.images where there is no kustomization")
    if overrides.parameters and not is_chart:
        raise overrides.refused("it sets helm.parameters where there is no chart")
    if is_chart:
        helm: Json = {"release_name": app.helm.release_name or settings.application.rpartition("_")[2]}
        if overrides.parameters is not None:
            helm["values"] = with_parameters(app.helm.values, overrides, settings)
        return app.model_copy(update={"helm": app.helm.model_copy(update=helm)}), {}
    if not file or not (overrides.images or app.patches):
        return app, {}
    body = _read(checkout, file)
    return _with_patches(app, file, with_images(body, overrides) if overrides.images else body)


def _kustomization_in(checkout: Checkout, directory: str) -> str | None:
    names = checkout.children(directory)
    return next((join(directory, name) for name in KUSTOMIZATIONS if name in names), None)


def _read(checkout: Checkout, file: str) -> Json:
    path, data = checkout.read_named("", file, file)
    match [document.value for document in checkout.parse(data, path)]:
        case [dict(body)] if all(isinstance(body.get(key) or [], list) for key in ("patches", "images")):
            return dict(body)
    raise refusal(path, "this is not a kustomization", "Run `kustomize build` on its folder to see why.")


def _with_patches(app: App, file: str, body: Json) -> tuple[App, Edits]:
    """Inside the kustomization they come before its prefixes, images and namespace, and before variables."""
    patches = list(body.get("patches") or ())
    for each in app.patches:
        text = each.patch if isinstance(each.patch, str) else dump_yaml(each.patch)
        patches.append({"patch": text} | ({"target": each.target} if each.target else {}))
    edited = dump_yaml(body | {"patches": patches} if patches else body).encode()
    return app.model_copy(update={"patches": ()}), {file: edited}
