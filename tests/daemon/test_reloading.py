"""Apps come and go while the daemon runs: by its configuration, and by directories in Git."""

import threading

from tests.daemon.helpers import alerts, complaints, edit, healthy_at, metric, settings, status_when, value
from tests.support.faulty_proxy import FaultyProxy
from tests.support.waiting import eventually


def mount(folder, version, text):
    """Replaces gitsync.yaml as the kubelet does in a ConfigMap volume."""
    (folder / f"..{version}").mkdir(parents=True)
    (folder / f"..{version}" / "gitsync.yaml").write_text(text)
    (folder / "..data_tmp").symlink_to(f"..{version}")
    (folder / "..data_tmp").replace(folder / "..data")


def test_a_swapped_config_map_is_followed_and_a_bad_one_changes_nothing(project, tmp_path):
    texts, volume = {}, tmp_path / "volume"
    for name in ("app", "second"):
        project.configure(name, interval="1h")
        texts[name] = project.config.read_text()
        revision = project.commit(settings("git", name), app=name)
    mount(volume, 1, texts["app"])
    project.config = volume / "gitsync.yaml"
    project.config.symlink_to("..data/gitsync.yaml")
    with project.daemon() as daemon:
        healthy_at(project, revision)
        mount(volume, 2, texts["second"].replace("interval", "intervall"))
        eventually(lambda: metric(daemon, "config_loaded") == 0)
        edit(project, "by hand", "app")
        eventually(lambda: value(project, "app") == "git")

        mount(volume, 3, texts["second"])
        healthy_at(project, revision, "second")
        status_when(project, left_behind=True)
        assert (metric(daemon, "config_loaded"), value(project, "app")) == (1, "git")
        assert metric(daemon, "app_sync", app="app") == 0
        [complaint] = complaints(daemon)
        assert "the one before keeps running" in complaint and "intervall" in complaint


def test_an_app_is_marked_left_behind_though_another_write_reaches_its_record_first(project):
    overtaken = threading.Event()

    def overtake(request):
        if b"leftBehind" in request.body and not overtaken.is_set():
            project.cluster.kubectl("-n", project.namespace, "annotate", "cm/gitsync-app-app", "seen=yes")
            overtaken.set()

    project.configure("app", "second", interval="1h")
    project.commit(settings("git"))
    revision = project.commit(settings("git", "second"), app="second")
    with (
        FaultyProxy(project.cluster.sandbox, before=overtake) as proxy,
        project.daemon({"KUBECONFIG": proxy.kubeconfig}),
    ):
        healthy_at(project, revision)
        project.configure("second", interval="1h")
        assert overtaken.wait(60)

        status_when(project, left_behind=True)


def test_each_directory_is_an_app_and_one_that_goes_leaves_its_objects(project):
    project.configure({"name": "team-{dir}", "path": "teams/*"}, interval="0.3s")
    revision = project.commit(settings("1", "red"), app="teams/red")
    with project.daemon() as daemon:
        healthy_at(project, revision, "team-red")
        project.commit(settings("1", "odd"), app="teams/Not_A_Name")
        healthy_at(project, project.commit(settings("1", "blue"), app="teams/blue"), "team-blue")

        project.repo.commit({"teams/red": None})
        status_when(project, "team-red", left_behind=True)
        assert (value(project, "red"), alerts(daemon, "team-red")) == ("1", [])
        revision = project.commit(settings("2", "red"), app="teams/red")
        assert not healthy_at(project, revision, "team-red").left_behind
