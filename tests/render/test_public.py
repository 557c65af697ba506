"""Names, and what an app's files show in the clear, stay readable whatever a Secret holds."""

import pytest

from gitsync.model.redact import mask, mask_object, masking, redact
from tests.render.helpers import chart, config_map, deployment, encoded, secret
from tests.render.test_sops import Key

LOGIN = secret(username="postgres", password="hunter2secret")


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("key") / "age.txt")


def database(**container):
    body = deployment("postgres")
    body["spec"]["template"]["spec"]["containers"] = [{"name": "db", "image": "postgres:16", **container}]
    return body


def shown(render):
    with masking(render.masks):
        return [mask_object(each.body, sensitive=each.sensitive) for each in render.manifests]


def said(render, text):
    with masking(render.masks):
        return mask(text)


@pytest.mark.parametrize("sealed", [None, "^stringData$", ".*"])
@pytest.mark.parametrize("built", [{}, {"kustomization.yaml": {"resources": ["a.yaml", "b.yaml"]}}])
async def test_a_name_that_a_secret_also_holds_is_shown(project, key, sealed, built):
    files = {"a.yaml": database(), "b.yaml": key.encrypt(LOGIN, only=sealed) if sealed else LOGIN}
    render = await project.render(files | built, decryption=key.settings)
    assert database() in shown(render)
    assert secret(username="***", password="***") in shown(render)
    assert said(render, "postgres-0 refused hunter2secret") == "postgres-0 refused ***"


async def test_an_encrypted_field_stays_hidden_beside_a_name_with_the_same_text(project, key):
    sealed = key.encrypt(database(env=[{"name": "PASSWORD", "value": "postgres"}]), only="^value$")
    render = await project.render({"a.yaml": sealed}, decryption=key.settings)
    assert shown(render) == [database(env=[{"name": "PASSWORD", "value": "***"}])]


async def test_each_app_has_its_own_masks_even_for_a_file_that_both_read(project, key):
    project.write({"a/s.yaml": LOGIN, "a/t.yaml": key.encrypt(config_map(url="sealed-value"), only="^data$")})
    first, second = [await project.render(name=name, path="a", decryption=key.settings) for name in "xy"]
    other = await project.render({"b/c.yaml": config_map()}, name="other", path="b")
    text = "hunter2secret sealed-value"
    assert [said(each, text) for each in (first, second, other)] == ["*** ***", "*** ***", text]
    assert redact(text) == text


async def test_a_password_that_leaves_the_clear_is_hidden_from_then_on(project):
    render = await project.render({"a.yaml": [LOGIN, config_map(password="hunter2secret")]})
    assert said(render, "hunter2secret") == "hunter2secret"
    assert said(await project.render({"a.yaml": LOGIN}), "hunter2secret") == "***"


async def test_a_copy_that_no_file_shows_is_hidden(project):
    drawn = '{{ derivePassword 1 "basic" "a" "b" "c" }}'
    files = chart("web", f"url: db?p={drawn}\n  {drawn}: a\n  user: postgres")
    files["web/templates/s.yaml"] = encoded(LOGIN).decode().replace("hunter2secret", drawn)
    [data] = [each["data"] for each in shown(await project.render(files, path="web")) if "data" in each]
    assert data == {"url": "db?p=***", "***": "a", "user": "postgres"}

    files = {"plain/a.yaml": [secret(password="${P}"), config_map(url="db?p=${P}")]}
    render = await project.render(files, path="plain", substitute={"P": "from-the-settings"})
    assert shown(render)[1] == config_map(url="db?p=***")


async def test_an_error_of_kustomize_keeps_the_names(project):
    files = {"postgres.yaml": database(), "again.yaml": database(), "login.yaml": LOGIN}
    message = await project.error(files | {"kustomization.yaml": {"resources": list(files)}})
    assert "postgres" in message and "***" not in message
