import contextlib

import pytest

from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import UsageError
from gitsync.model.fields import format_path, with_field

REPO = "https://git.example.com/acme/deploy.git"


def resource(kind, name, spec):
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def application(name="shop", **spec):
    usual = {
        "project": "default",
        "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
        "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
    }
    if "sources" not in spec:
        usual["source"] = {"repoURL": REPO, "path": "shop", "targetRevision": "HEAD"} | spec.pop("source", {})
    return resource("Application", name, usual | spec)


def application_set(generator, name, **spec):
    template = {"metadata": {"name": name}, "spec": application(name, **spec)["spec"]}
    return resource("ApplicationSet", "teams", {"generators": [generator], "template": template})


def test_a_plain_application_carries_over_whole_and_stays_out_of_subdirectories(imported):
    result = imported("argocd", application())
    app = result.app("shop")
    assert (app.repo, app.ref, app.path, app.namespace, app.exclude) == (REPO, None, "shop", "shop", ("/*/",))
    assert (app.prune, app.drift, app.adopt, result.notes) == ("guarded", "revert", True, [])


def test_what_is_off_there_is_off_here(imported):
    result = imported(
        "argocd", application(syncPolicy={"automated": {}}), application("manual", syncPolicy={})
    )
    assert (result.app("shop").prune, result.app("shop").drift) == ("never", "report")
    assert result.parked() == {"manual"}


def test_an_app_of_apps_is_parked(imported):
    root = application("root") | {"status": {"resources": [{"group": "argoproj.io", "kind": "Application"}]}}
    assert imported("argocd", root, application()).parked() == {"root"}


def test_options_and_ignored_differences(imported):
    result = imported(
        "argocd",
        application(
            source={"directory": {"recurse": True, "exclude": "{a.yaml,*.json}"}},
            syncPolicy={"automated": {}, "syncOptions": ["CreateNamespace=true", "Replace=true"]},
            ignoreDifferences=[
                {"kind": "Deployment", "jsonPointers": ["/spec/replicas"], "managedFieldsManagers": ["hpa"]},
                {"kind": "Hook", "jqPathExpressions": [".webhooks[]?.clientConfig.caBundle"]},
            ],
        ),
    )
    app = result.app("shop")
    assert (app.create_namespace, app.exclude) == (True, ("/a.yaml", "*.json"))
    assert [rule.paths for rule in app.ignore] == [
        ("/spec/replicas",),
        ("webhooks[*].clientConfig.caBundle",),
    ]
    assert result.mentions("Replace=true was not carried over")


def test_helm_parameters_win_over_values_and_keep_helms_types(imported):
    parameters = {"image.tag": "1.10", "replicas": "3", r"labels.a\.b": "true", "db.password": "CANARY"}
    helm = {
        "values": "image: {tag: old, pull: Always}",
        "valueFiles": ["prod.yaml", "/shared/all.yaml"],
        "parameters": [{"name": name, "value": value} for name, value in parameters.items()],
    }
    result = imported("argocd", application(source={"helm": helm}))
    helm = result.app("shop").helm
    assert helm.values == {
        "image": {"tag": "1.10", "pull": "Always"},
        "replicas": 3,
        "labels": {"a.b": True},
        "db": {},
    }
    assert helm.values_files == ("prod.yaml", "../shared/all.yaml")
    assert "CANARY" not in result.text


def test_a_chart_with_values_from_git_is_one_app_and_other_sources_are_their_own(imported):
    chart = {"repoURL": "registry.example.com/charts", "chart": "web", "targetRevision": "1.2.3"}
    sources = [
        chart | {"helm": {"valueFiles": ["$values/web/prod.yaml"]}},
        {"repoURL": REPO, "targetRevision": "main", "ref": "values"},
        {"repoURL": REPO, "path": "extras"},
    ]
    result = imported("argocd", application(sources=sources))
    app = result.app("shop")
    assert (app.repo, app.ref, app.helm.values_files) == (REPO, "main", ("web/prod.yaml",))
    assert (app.helm.repo, app.helm.release_name) == ("oci://registry.example.com/charts", "shop")
    assert (result.app("shop-2").path, result.parked()) == ("extras", set())


def test_a_range_of_tags_is_carried_over(imported):
    result = imported("argocd", application(source={"targetRevision": ">=1.0"}))
    assert (result.app("shop").ref, result.app("shop").semver, result.parked()) == (None, ">=1.0", set())


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"source": {"kustomize": {"version": "v3.5.4"}}}, "spec.source.kustomize"),
        ({"source": {"plugin": {"name": "cue"}}}, "spec.source.plugin"),
        ({"source": {"targetRevision": ">=one"}}, "spec.source.targetRevision"),
        ({"destination": {"name": "production"}}, "spec.destination"),
    ],
)
def test_what_could_change_the_result_is_named_and_parks_the_app(imported, spec, named):
    result = imported("argocd", application(**spec))
    assert result.mentions(named)
    assert result.parked() == {"shop"}


def test_a_project_confines_its_apps_and_gives_them_their_windows(imported):
    project = {
        "sourceRepos": [REPO],
        "destinations": [{"server": "*", "namespace": "shop-*"}, {"name": "elsewhere", "namespace": "far"}],
        "syncWindows": [
            {"kind": "deny", "schedule": "0 22 * * *", "duration": "8h", "applications": ["sh*"]}
        ],
    }
    destination = {"name": "in-cluster", "namespace": "shop-eu"}
    apps = [application(name, project="team", destination=destination) for name in ("shop", "pay")]
    result = imported("argocd", resource("AppProject", "team", project), *apps)
    shop, pay = result.settings.apps
    assert (shop.allowed_namespaces, shop.allow_cluster_scoped) == (("shop-*",), None)
    assert ([window.duration for window in shop.windows], pay.windows) == ([8 * 3600], ())
    assert result.notes == []


@pytest.mark.parametrize(
    ("glob", "name", "path", "directory"),
    [
        ("teams/*", "{{path.basename}}", "{{path}}", "teams/red"),
        ("teams/*", "{{ .path.basename }}", "{{.path.path}}/prod", "teams/red/prod"),
        ("teams/*/prod", "{{index .path.segments 1}}", "{{.path.path}}", "teams/red/prod"),
    ],
)
def test_a_directories_generator_becomes_a_pattern(imported, glob, name, path, directory):
    generator = {"git": {"repoURL": REPO, "revision": "HEAD", "directories": [{"path": glob}]}}
    result = imported("argocd", application_set(generator, name, source={"path": path}))
    app = expand_pattern(result.app("{dir}"), directory)
    assert (app.name, app.namespace, app.windows) == ("red", "red", ())


def test_excluded_directories_park_the_pattern(imported):
    directories = [{"path": "teams/*"}, {"path": "teams/old", "exclude": True}]
    generator = {"git": {"repoURL": REPO, "directories": directories}}
    body = application_set(generator, "{{path.basename}}", source={"path": "{{path}}"})
    assert imported("argocd", body).parked() == {"{dir}"}


def test_a_set_stands_for_its_applications_only_if_it_was_translated(imported):
    made = with_field(
        application("eu"), ("metadata", "ownerReferences"), [{"kind": "ApplicationSet", "name": "teams"}]
    )
    elements = {"list": {"elements": [{"region": "eu"}, {"region": "us"}]}}
    listed = imported("argocd", application_set(elements, "{{region}}", source={"path": "{{region}}"}), made)
    assert [(app.name, app.path) for app in listed.settings.apps] == [("eu", "eu"), ("us", "us")]
    other = imported("argocd", application_set({"clusters": {}}, "{{name}}"), made)
    assert [(app.name, app.path) for app in other.settings.apps] == [("eu", "shop")]
    assert other.mentions("ApplicationSet argocd/teams: not imported")


def places(value, path=()):
    yield path, value
    for step, item in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from places(item, (*path, step))


RICH = application(
    source={"helm": {"valueFiles": ["a.yaml"], "parameters": [{"name": "a", "value": "b"}]}},
    ignoreDifferences=[{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}],
)


def test_an_unknown_key_is_named_wherever_it_stands(imported):
    for path, value in places(RICH["spec"], ("spec",)):
        if isinstance(value, dict):
            result = imported("argocd", with_field(RICH, (*path, "novel"), "x"))
            assert result.mentions(format_path((*path, "novel"))), path


def test_a_value_of_the_wrong_type_anywhere_gives_a_result_or_a_message(imported):
    for path, _ in list(places(RICH))[1:]:
        for wrong in (None, 7, "text", ["text"], {"key": []}):
            with contextlib.suppress(UsageError):
                assert imported("argocd", with_field(RICH, path, wrong)).settings.apps
