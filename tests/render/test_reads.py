import pytest

from gitsync.model.errors import ManifestError, SourceError
from gitsync.render import workspace
from gitsync.render.checkout import Checkout, refusal
from gitsync.render.reads import (
    ABSENT,
    CAPABILITIES,
    UNAVAILABLE,
    Capabilities,
    Kind,
    Recorder,
    State,
    Subject,
)
from gitsync.source.directory import read_directory
from tests.render.helpers import chart, config_map
from tests.render.test_cache import watch


async def test_reads_hold_until_a_present_file_changes_or_an_absent_one_appears(project):
    files = {"app/kustomization.yaml": {"resources": ["a.yaml"]}, "app/a.yaml": config_map()}
    reads = (await project.render(files, path="app")).reads
    assert (reads.files["app/a.yaml"].state, reads.files["app/Kustomization"]) == (State.PRESENT, ABSENT)

    def hold_after(change):
        project.write(files | change)
        return reads.hold_in(read_directory(project.path).tree)

    assert hold_after({"app/unused.yaml": "a"})
    assert not hold_after({"app/a.yaml": config_map("other")})
    assert not hold_after({"app/a.yaml": None})
    assert not hold_after({"app/Kustomization": "resources: []"})


def test_a_file_that_could_not_be_read_is_not_taken_for_absent(project):
    project.write({"a.yaml": "one"})
    checkout = Checkout(read_directory(project.path).tree)
    project.write({"a.yaml": None})
    with pytest.raises(SourceError):
        checkout.read_named("", "a.yaml", "")
    reads = checkout.reads.freeze()
    assert reads.files == {"a.yaml": UNAVAILABLE}
    assert not reads.hold_in(read_directory(project.path).tree)
    assert not reads.are_repeatable


def test_a_later_success_does_not_hide_that_something_was_unavailable():
    recorder, subject = Recorder(), Subject(Kind.CHART, "cache")
    with pytest.raises(ManifestError), recorder.reading(subject, version="1"):
        raise refusal("", "no answer")
    with recorder.reading(subject, version="1"):
        pass
    assert recorder.freeze().external == {subject: UNAVAILABLE}


async def test_the_cluster_is_absent_offline_and_a_reused_build_keeps_what_it_read(project):
    cluster = Capabilities("v1.31.0", frozenset())

    async def ask():
        return cluster

    offline = await project.render(chart("web", "v: {{ .Capabilities.KubeVersion.Version }}"))
    assert offline.reads.external == {CAPABILITIES: ABSENT, Subject(Kind.NAMESPACE): ABSENT}
    first = await project.render(capabilities=ask)
    second = await project.render({"a.yaml": config_map()}, capabilities=ask)
    assert first.manifests[0] is second.manifests[1]
    assert second.reads.capabilities == cluster


async def test_a_failure_for_an_unavailable_api_is_not_kept(project, monkeypatch):
    async def ask():
        return Capabilities("v1.31.0", frozenset({"a.io/v1"}), frozenset({"a.io/v1"}))

    folders = watch(monkeypatch, Checkout, "read_folder", lambda _, directory: directory)
    project.write(chart("web", 'has: is {{ .Capabilities.APIVersions.Has "a.io/v1/B" }}'))
    for _ in range(2):
        assert "does not answer" in await project.error(capabilities=ask)
    assert folders == ["web", "web"]


async def test_a_failure_with_a_chart_that_did_arrive_is_kept(project, server, monkeypatch):
    helm = {"repo": server.url, "chart": "cache", "version": "1.0.0", "values": {"colour": "a: b: c"}}
    message = await project.error(helm=helm)
    programs = watch(monkeypatch, workspace, "run_program", lambda argv, **_: argv)
    assert await project.error(helm=helm) == message
    assert programs == []
