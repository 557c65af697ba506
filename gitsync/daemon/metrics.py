"""Prometheus metrics. Labels hold only app names and our own words, so the page is safe to expose."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gitsync import __version__
from gitsync.config.notifications import Notification
from gitsync.model.changes import Action
from gitsync.model.events import Alert, AlertKind, Event, Fetched, ObjectWritten, Rendered, SyncFinished
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.record import Status

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_ENDINGS = tuple(outcome for outcome in Outcome if outcome is not Outcome.RUNNING)
_RECEIVER_TYPES = get_args(Notification.model_fields["type"].annotation)


class Metrics:
    """A Listener. Only the gauges name apps, and they are computed for each scrape, so nothing grows."""

    def __init__(self, statuses: Callable[[], Mapping[str, Status]], leading: Callable[[], bool]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Apps(statuses))
        Info("gitsync_build", "The version that runs.", registry=registry).info({"version": __version__})
        Gauge("gitsync_leader", "1 while this replica syncs.", registry=registry).set_function(leading)
        self._config = Gauge(
            "gitsync_config_loaded", "0 while the configuration file is refused.", registry=registry
        )
        self._config.set(1)  # The daemon does not start without one.

        self._syncs = self._counter("syncs", "Finished syncs.", outcome=_ENDINGS)
        self._written = self._counter("objects_written", "Writes to apps' objects.", action=tuple(Action))
        self._alerts = self._counter("alerts", "Drift, and changes of an app's state.", kind=tuple(AlertKind))
        self._fetches = self._counter("fetches", "Reads of a source.", result=("ok", "failed"))
        self._webhooks = self._counter("webhooks", "Answers to webhooks.", code=("202", "401", "503"))
        self._deliveries = self._counter(
            "notifications",
            "Messages to receivers.",
            type=_RECEIVER_TYPES,
            result=("sent", "failed", "dropped"),
        )
        self._image_rounds = self._counter(
            "image_rounds", "Rounds of image updates.", result=("ok", "failed")
        )
        self._image_commits = Counter(
            "gitsync_image_commits_total", "Pushed image updates.", registry=registry
        )
        self._image_failures = Gauge(
            "gitsync_image_updates_failing",
            "Image updates that cannot run, or whose last round had a problem.",
            registry=registry,
        )
        self._sync_seconds = self._histogram("sync", "Syncs that wrote something, the wait included.")
        self._step_seconds = self._histogram("sync_step", "The steps of those syncs.", "step")
        self._fetch_seconds = self._histogram("fetch", "Reads of a source.")
        self._render_seconds = self._histogram("render", "Renders that were not cached.")

    def __call__(self, event: Event) -> None:
        match event:
            case Fetched():
                self._fetches.labels("failed" if event.error else "ok").inc()
                self._fetch_seconds.observe(event.seconds)
            case Rendered():
                self._render_seconds.observe(event.seconds)
            case ObjectWritten():
                self._written.labels(event.action).inc()
            case Alert():
                self._alerts.labels(event.kind).inc()
            case SyncFinished():
                self._syncs.labels(event.outcome).inc()
                if any(event.written.values()):
                    self._sync_seconds.observe(event.seconds)
                    for step, seconds in event.steps.items():
                        self._step_seconds.labels(step).observe(seconds)

    def on_delivery(self, type: str, result: str) -> None:
        self._deliveries.labels(type, result).inc()

    def on_webhook(self, status_code: int) -> None:
        self._webhooks.labels(status_code).inc()

    def on_config(self, loaded: bool) -> None:
        self._config.set(loaded)

    def on_image_round(self, commits: int, has_failed: bool) -> None:
        self._image_rounds.labels("failed" if has_failed else "ok").inc()
        self._image_commits.inc(commits)

    def on_image_failures(self, count: int) -> None:
        self._image_failures.set(count)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def _counter(self, name: str, text: str, **labels: tuple[str, ...]) -> Counter:
        counter = Counter(f"gitsync_{name}_total", text, list(labels), registry=self._registry)
        # Prometheus sees no increase in a series that first appears at 1.
        for values in product(*labels.values()):
            counter.labels(*values)
        return counter

    def _histogram(self, name: str, text: str, *labels: str) -> Histogram:
        name = f"gitsync_{name}_duration_seconds"
        return Histogram(name, text, labels, buckets=_SECONDS, registry=self._registry)


class _Apps(Collector):
    def __init__(self, statuses: Callable[[], Mapping[str, Status]]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[GaugeMetricFamily]:
        sync = GaugeMetricFamily("gitsync_app_sync", "1 for an app's sync status.", labels=("app", "status"))
        health = GaugeMetricFamily("gitsync_app_health", "1 for an app's health.", labels=("app", "status"))
        held = GaugeMetricFamily("gitsync_app_held", "1 while a prune waits for approval.", labels=("app",))
        suspended = GaugeMetricFamily(
            "gitsync_app_suspended", "1 while an app is suspended.", labels=("app",)
        )
        for app, status in self._statuses().items():
            sync.add_metric((app, status.sync.value), 1)
            health.add_metric((app, status.health.value), 1)
            held.add_metric((app,), status.hold is not None)
            suspended.add_metric((app,), status.sync is SyncStatus.SUSPENDED)
        yield from (sync, health, held, suspended)
