"""What is done to an app's files before they are built, for `flux`, `argocd` and `kustomize.edits`."""

import posixpath
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from gitsync.config.app import App
from gitsync.config.names import is_artifact
from gitsync.config.rendering import ArgoCd, Flux
from gitsync.model import globs
from gitsync.model.errors import SourceError
from gitsync.model.fields import merged
from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import dump_yaml
from gitsync.render.argocd_directory import as_plain_folder, is_plain_folder
from gitsync.render.argocd_source import images_in, read_overrides, with_parameters
from gitsync.render.artifact import Artifact
from gitsync.render.checkout import Checkout, inside, refusal
from gitsync.render.edited_tree import Edits, Overlay
from gitsync.render.plain import CHART, KUSTOMIZATIONS
from gitsync.render.reads import Reads
from gitsync.render.sourceignore import SOURCEIGNORE, ignored_files
from gitsync.source.listing import join
from gitsync.source.tree import Tree

_LISTS = ("patches", "images", "components", "labels", "replicas")

_overlays: WeakValueDictionary[object, Overlay] = WeakValueDictionary()
_lock = threading.Lock()


class Prepared(NamedTuple):
    """The settings and the files to render in place of the app's own."""

    app: App
    ignored: Overlay
    artifact: Artifact | None
    edited: Overlay

    def over(self, tree: Tree) -> Tree:
        tree = self.ignored.over(tree)
        return self.edited.over(self.artifact.over(tree) if self.artifact else tree)


def is_prepared(app: App) -> bool:
    return bool(app.flux or app.argocd or app.kustomize.edits)


def is_same_in(app: App, reads: Reads, earlier: Tree, tree: Tree) -> bool:
    """Whether a render of the earlier tree, which read those, would be the same in this one. Never blocks."""
    if not is_prepared(app):
        return reads.hold_in(tree)
    try:
        return all(earlier.entry(path) == tree.entry(path) for path in _paths_behind(app, reads.files))
    except SourceError:  # a folder that cannot be listed
        return False


def _paths_behind(app: App, read: Iterable[str]) -> set[str]:
    """The repository's paths that decide a render which read those of the prepared files."""
    copies = app.flux.artifact if app.flux else ()
    starts = [globs.fixed_start(each.source) for each in copies] or [
        *read,
        *([] if app.helm.chart else [app.path]),
        *(posixpath.join(app.path, each) for each in _components(app)),
    ]
    paths = {posixpath.normpath(f"/{each.lstrip('/')}")[1:] for each in starts}
    folders = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"} | {""}
    return paths | {join(folder, SOURCEIGNORE) for folder in folders}


def prepare(app: App, tree: Tree) -> Prepared:
    """Blocks. Raises ManifestError for what the other tool would have honoured and gitsync cannot."""
    ignored = _ignored(tree, app.flux.ignore) if app.flux else Overlay()
    tree = ignored.over(tree)
    artifact = Artifact.of(tree, app.flux.artifact) if app.flux and app.flux.artifact else None
    checkout = Checkout(tree := artifact.over(tree) if artifact else tree)
    found = checkout.find(inside("", app.path.lstrip("/"), "the app's `path`"))
    hidden: Edits = {}
    written: Edits = {}
    if found and not app.renderer and not app.helm.chart:
        if not found.is_directory:
            cause = "with `flux`, `argocd` or `kustomize.edits`, the app's `path` is a folder"
            raise refusal(found.path, cause, "Name one.")
        if app.argocd and is_artifact(app.repo) and (folder := _packed_chart(checkout, found.path)):
            app, found = app.model_copy(update={"path": folder}), checkout.require("", folder, "")
        if app.kustomize.ignore_missing_components:
            app = _with_existing_components(app, checkout, found.path)
        names = checkout.children(found.path)
        if app.helm.release_name and CHART in names:
            # The resource asked for Helm, so a kustomization beside the chart does not count.
            hidden = {join(found.path, name): None for name in KUSTOMIZATIONS if name in names}
        elif app.argocd and is_plain_folder(app, names):
            app, hidden = as_plain_folder(app, checkout, found.path)
        checkout = Checkout(Overlay.of(tree, hidden).over(tree))
        if app.argocd:
            app = _as_argo_cd(app, app.argocd, checkout, found.path)
        if app.flux:
            app, written = _as_flux(app, app.flux, checkout, found.path)
        elif (app.patches or app.kustomize.edits) and (file := _kustomization_in(checkout, found.path)):
            app, written = _edited(app, file, _read(checkout, file))
    return Prepared(app, ignored, artifact, Overlay.of(tree, {**hidden, **written}))


def _packed_chart(checkout: Checkout, directory: str) -> str | None:
    """A chart in a registry lies in a folder of its name, which Argo CD takes for the top."""
    match list(checkout.children(directory)):
        case [name] if not directory and checkout.find(join(name, CHART)):
            return name
    return None


def _components(app: App) -> list[str]:
    listed = app.kustomize.edits.get("components")
    return list(map(str, listed)) if isinstance(listed, list) else []


def _with_existing_components(app: App, checkout: Checkout, directory: str) -> App:
    kept = [
        each
        for each in _components(app)
        if "://" in each or checkout.find(inside(directory, each, "`kustomize.edits`"))
    ]
    edits = {key: value for key, value in app.kustomize.edits.items() if key != "components"}
    update = {"edits": edits | ({"components": kept} if kept else {})}
    return app.model_copy(update={"kustomize": app.kustomize.model_copy(update=update)})


def _ignored(tree: Tree, ignore: str) -> Overlay:
    """It takes a walk through the whole repository, which a thousand apps may share."""
    with _lock:
        if (overlay := _overlays.get(key := (tree.entry(""), ignore))) is None:
            overlay = Overlay.of(tree, dict.fromkeys(ignored_files(tree, ignore)))
            _overlays[key] = overlay
        return overlay


def _as_flux(app: App, settings: Flux, checkout: Checkout, directory: str) -> tuple[App, Edits]:
    file = _kustomization_in(checkout, directory)
    if app.helm.release_name and CHART in checkout.children(directory):  # from a HelmRelease
        if settings.target_namespace:
            raise refusal(directory, "`flux.targetNamespace` is not for a chart", "Use `namespace`.")
        return app, {}
    if file and not (settings.target_namespace or app.patches or app.kustomize.edits):
        return app, {}
    body = _read(checkout, file) if file else {"resources": list(_resources(checkout, directory, "./"))}
    # An empty kustomization would pass for a wish to have no objects.
    if not (file or body["resources"] or app.kustomize.edits.get("components")):
        return app.model_copy(update={"exclude": ("*",), "patches": ()}), {}
    if settings.target_namespace:
        body |= {"namespace": settings.target_namespace}
    return _edited(app, file or join(directory, KUSTOMIZATIONS[0]), body)


def _resources(checkout: Checkout, directory: str, shown: str) -> Iterator[str]:
    """Those of the kustomization that Flux makes up where there is none. It passes over JSON and links."""
    for name, entry in checkout.children(directory).items():
        path = join(directory, name)
        if entry.kind == "directory" and not _kustomization_in(checkout, path):
            yield from _resources(checkout, path, f"{shown}{name}/")
        elif entry.kind == "directory" or (entry.kind != "link" and name.endswith((".yaml", ".yml"))):
            yield shown + name


def _as_argo_cd(app: App, settings: ArgoCd, checkout: Checkout, directory: str) -> App:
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
            helm["values"], helm["parameters"] = with_parameters(app.helm.values, overrides, settings)
        return app.model_copy(update={"helm": app.helm.model_copy(update=helm)})
    if overrides.images is None:
        return app
    edits = app.kustomize.edits | {"images": images_in(overrides)}
    return app.model_copy(update={"kustomize": app.kustomize.model_copy(update={"edits": edits})})


def _kustomization_in(checkout: Checkout, directory: str) -> str | None:
    names = checkout.children(directory)
    return next((join(directory, name) for name in KUSTOMIZATIONS if name in names), None)


def _read(checkout: Checkout, file: str) -> Json:
    path, data = checkout.read_named("", file, file)
    match [document.value for document in checkout.parse(data, path)]:
        case [dict(body)] if all(isinstance(body.get(key) or [], list) for key in _LISTS):
            return dict(body)
    raise refusal(path, "this is not a kustomization", "Run `kustomize build` on its folder to see why.")


def _edited(app: App, file: str, body: Json) -> tuple[App, Edits]:
    """In the kustomization, patches come before its prefixes, images and namespace, and variables."""
    patches = [
        {"patch": each.patch if isinstance(each.patch, str) else dump_yaml(each.patch)}
        | ({"target": each.target} if each.target else {})
        for each in app.patches
    ]
    for key, value in (*app.kustomize.edits.items(), ("patches", patches)):
        if key in _LISTS and not isinstance(value, list):
            raise refusal("`kustomize.edits`", f"{key} must be a list", "Start each item with `- `.")
        if key == "images" and not app.flux:
            value = _as_set(body.get(key) or [], value)
        elif key in ("images", "replicas"):
            value = _by_name(body.get(key) or [], value)
        elif key == "labels" and app.argocd and value and isinstance(body.get("commonLabels"), dict):
            # They are applied last, and so would undo the app's.
            forced = {name for each in value for name in dig(each, "pairs") or ()}
            kept = {name: each for name, each in body["commonLabels"].items() if name not in forced}
            body, value = body | {"commonLabels": kept}, [*(body.get(key) or ()), *value]
        elif key in _LISTS:
            value = [*(body.get(key) or ()), *value]
        body = merged(body, {key: value} if value else {})
    update = {"patches": (), "kustomize": app.kustomize.model_copy(update={"edits": {}})}
    return app.model_copy(update=update), {file: dump_yaml(body).encode()}


def _as_set(own: list[Json], new: list[Json]) -> list[Json]:
    """As `kustomize edit set image` leaves them: sorted, and a * keeps what the kustomization had."""
    earlier = {str(dig(each, "name")): each for each in own}
    filled = [
        {
            key: kept
            for key, value in each.items()
            if (kept := dig(earlier, str(each.get("name")), key) if value == "*" else value)
        }
        if isinstance(each, dict)
        else each
        for each in new
    ]
    images = _by_name(own, filled)
    return sorted(images, key=lambda each: str(dig(each, "name"))) if new else own


def _by_name(own: list[Json], new: list[Json]) -> list[Json]:
    """A new entry replaces the whole of an old one, in its place."""
    return list({str(dig(each, "name")): each for each in (*own, *new)}.values())
