"""What `gitsync ui` reads besides the records, with the user's own access: Git, and other clusters."""

import asyncio
from dataclasses import replace

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.config.fleets import targets_of
from gitsync.config.names import can_be_fetched
from gitsync.config.rendering import Helm
from gitsync.controller import settings
from gitsync.controller.commands import previews
from gitsync.dashboard.details import Sources, Wanted
from gitsync.engine.assess.pod_secrets import protect_secrets_of
from gitsync.engine.build import render_at
from gitsync.engine.runtime import open_runtime
from gitsync.engine.setup import Setup
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.model.redact import mask_object, masking
from gitsync.model.yamltext import dump_yaml
from gitsync.state.key import KeyKeeper
from gitsync.state.overview import Overview
from gitsync.state.views import AppView

_GIVE_CONFIG = "For its credentials, keys and clusters, start `gitsync ui` with -c FILE"


class UserSources:
    def __init__(self, setup: Setup, api: Api, overview: Overview) -> None:
        self._overview = overview
        self._setup, self._api, self._others = setup, api, dict[object, Api]()
        configured = setup.settings
        self._apps = {it.name: it for app in configured.apps for it in targets_of(app, configured.clusters)}
        self._refs = {each.cluster for each in self._apps.values()} | {it.ref for it in configured.clusters}
        self._turn = asyncio.Lock()

    @property
    def sources(self) -> Sources:
        return Sources(self._wanted, self.cluster_of, protect_secrets_of)

    async def aclose(self) -> None:
        await asyncio.gather(*(each.close() for each in self._others.values()))

    def cluster_of(self, view: AppView) -> Api:
        """A record is not trusted to name a kubeconfig, which can run programs."""
        if not view.status.target.cluster:
            return self._api
        if not (api := self._api_at(view)):
            raise GitsyncError(
                f"this app runs in another cluster, {view.status.target.cluster}. {_GIVE_CONFIG}"
            )
        return api

    def api_for(self, name: str) -> Api | None:
        views = (self._overview.find(name, each) for each in self._overview.places_of(name))
        found = {self._api_at(each) for each in views if each}
        return found.pop() if len(found) == 1 else None

    def _api_at(self, view: AppView) -> Api | None:
        ref = view.status.target.as_settings()["cluster"]
        if not (isinstance(ref, ClusterRef) and ref in self._refs):
            return None
        if ref not in self._others:
            self._others[ref] = Api(Credentials(ref.kubeconfig or self._setup.kubeconfig, ref.context))
        return self._others[ref]

    def _configured(self, view: AppView) -> App | None:
        """The app itself, or the root that it has its credentials from."""
        lineage = view.status.lineage
        return self._apps.get(view.name) or (self._apps.get(lineage.root) if lineage else None)

    async def _wanted(self, view: AppView, key: ObjectId) -> Wanted:
        self.cluster_of(view)
        app = await self._as_recorded(view)
        only_it = self._setup.settings.model_copy(update={"apps": (app,)})
        setup = replace(self._setup, settings=only_it, state_namespace=view.state_namespace, is_preview=True)
        async with self._turn, open_runtime(setup, lambda _: None) as runtime, previews(runtime) as preview:
            try:
                build = await render_at(runtime, app, await runtime.tips.snapshot(app))
                if build.render is None:
                    raise build.error or GitsyncError("it does not render")
            except GitsyncError as error:
                advice = "" if self._setup.config_path else f". {_GIVE_CONFIG}"
                raise GitsyncError(
                    f"What Git wants cannot be shown here: {str(error).rstrip('.')}{advice}"
                ) from None
            try:
                changes, doubt = (
                    tuple(each for each in (await preview(app)).changes if each.object == key),
                    "",
                )
            except GitsyncError as error:
                changes, doubt = (), str(error)
        for manifest in build.render.manifests:
            own = ObjectId.of(manifest.body)
            if (own.type, own.name) == (key.type, key.name) and key.namespace in (
                "",
                own.namespace or view.status.target.namespace,
            ):
                with masking(build.render.masks):
                    text = dump_yaml(mask_object(manifest.body, sensitive=manifest.sensitive))
                return Wanted(text, str(manifest.origin), changes, doubt)
        return Wanted("", "", changes, doubt)

    async def _as_recorded(self, view: AppView) -> App:
        """At the commit and with the settings that it last tried."""
        status, target, known = view.record.status, view.status.target, self._configured(view)
        if not (status.commit and status.history):
            raise GitsyncError("It has not been synced yet")
        place = target.as_settings() | {"helm": Helm(values_files=target.values)}
        if not target.cluster:
            place["cluster"] = None
        app = App(
            name=view.name, repo=target.repo, children=bool(status.children or status.lineage)
        ).model_copy(update=place)
        if known and known.name == view.name:
            app = known
        elif known and known.repo == target.repo:
            app = app.model_copy(
                update={
                    name: getattr(known, name) for name in ("auth", "decryption", "submodules", "kustomize")
                }
            )
        if name := status.history[0].settings:
            key = await KeyKeeper(self._api, view.state_namespace).get(create=False)
            if (stored := settings.stored(status, name, key)) is not None:
                app = settings.with_settings(app, stored)
            elif app is not known:
                raise GitsyncError(
                    f"Its settings need the Secret gitsync-key, which you may not read. {_GIVE_CONFIG}"
                )
        commit = status.commit.revision
        ref = commit if can_be_fetched(commit, target.repo) else None
        return app.model_copy(update={"ref": ref, "semver": None, "tag_filter": None})
