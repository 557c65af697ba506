import pytest

from gitsync.config.app import App
from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import UsageError


def pattern(**fields):
    return App.model_validate({"name": "{dir}", "repo": "https://h/r", "path": "teams/*"} | fields)


def test_the_directory_fills_every_place_and_the_app_is_confined():
    app = expand_pattern(
        pattern(
            namespace="team-{dir}",
            serviceAccount="{dir}-deployer",
            decryption={"ageKey": {"file": "/keys/{dir}"}},
            dependsOn=["db-{dir}", "red"],
            helm={"releaseName": "{dir}", "values": {"literal": "{dir}"}},
            substitute={"TEAM": "{dir}"},
        ),
        "teams/red",
    )
    assert (app.name, app.path, app.namespace, app.is_pattern) == ("red", "teams/red", "team-red", False)
    assert (app.service_account, app.decryption.age_key.file) == ("red-deployer", "/keys/red")
    assert (app.depends_on, app.substitute) == (("db-red",), {"TEAM": "red"})
    assert (app.helm.release_name, app.helm.values) == ("red", {"literal": "{dir}"})
    assert app.allowed_namespaces == ()


def test_allowed_namespaces_widen_it():
    assert expand_pattern(pattern(allowedNamespaces=["{dir}-*"]), "teams/red").allowed_namespaces == (
        "red-*",
    )


@pytest.mark.parametrize(
    ("path", "name"), [("apps/*/prod", "web"), ("apps/*/*", "web-prod"), ("apps/w*/prod", "web")]
)
def test_dir_is_the_part_under_the_star(path, name):
    assert expand_pattern(pattern(path=path), "apps/web/prod").name == name


@pytest.mark.parametrize("directory", ["teams/Red Team", "teams/{dir}", "teams/*", "teams/" + "a" * 60])
def test_a_directory_that_makes_a_bad_name_is_refused(directory):
    with pytest.raises(UsageError, match="cannot become an app"):
        expand_pattern(pattern(namespace="team-{dir}"), directory)
