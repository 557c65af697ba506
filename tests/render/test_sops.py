import base64
import json
import re
import secrets

import pytest

from gitsync.model.redact import mask_object, masking
from gitsync.render import sops, workspace
from tests.render.helpers import chart, config_map, encoded, run, secret


class Key:
    def __init__(self, path):
        run("age-keygen", "-o", path)
        self.path, self.settings = path, {"ageKey": {"file": str(path)}}
        self.recipient = re.search(r"age1\w+", path.read_text())[0]

    def encrypt(self, content, form="yaml", only=None):
        flags = [
            f"--input-type={form}",
            f"--output-type={form}",
            *([f"--encrypted-regex={only}"] if only else []),
        ]
        return run("sops", "encrypt", f"--age={self.recipient}", *flags, "/dev/stdin", stdin=encoded(content))


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("key") / "age.txt")


@pytest.fixture(scope="module")
def other_key(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("key") / "age.txt")


@pytest.fixture
def canary(monkeypatch, tmp_path):
    """New for each test, as protection lasts. Checks arguments and the disk as each program starts."""
    value, real = f"canary-{secrets.token_hex(8)}", workspace.run_program
    traces = (value.encode(), base64.b64encode(value.encode()), b"AGE-SECRET-KEY")

    def check(argv=()):
        files = [
            path for name in ("disk", "cache") for path in (tmp_path / name).rglob("*") if path.is_file()
        ]
        seen = repr(argv).encode() + b"".join(path.read_bytes() for path in files)
        assert not any(trace in seen for trace in traces)

    def checked(argv, **options):
        check(argv)
        return real(argv, **options)

    for module in (workspace, sops):
        monkeypatch.setattr(module, "run_program", checked)
    yield value
    check()


async def test_manifests_are_decrypted_and_masked_when_shown(project, key, canary):
    files = {"a.yaml": key.encrypt([secret("a", pin=canary), secret("b", pin="1")], only="^stringData$")}
    files["b.json"] = key.encrypt(json.dumps(config_map("whole", url=canary)), "json")
    files["c.yaml"] = key.encrypt(secret("c", pin=canary)).decode().replace("\n", "\r\n").encode("utf-16")
    patches = [{"patch": config_map("whole", more="x")}]
    render = await project.render(files | {"d.yaml": config_map()}, decryption=key.settings, patches=patches)
    bodies = [manifest.body for manifest in render.manifests]
    assert bodies[:2] == [secret("a", pin=canary), secret("b", pin="1")]
    assert bodies[2:] == [config_map("whole", url=canary, more="x"), secret("c", pin=canary), config_map()]
    assert [manifest.sensitive for manifest in render.manifests] == [True, True, True, True, False]
    with masking(render.masks):
        assert mask_object(bodies[2]) == config_map("whole", url="***", more="x")


async def test_kustomize_gets_decrypted_resources_patches_and_generator_inputs(project, key, canary):
    generator = {"name": "made", "envs": ["a.env"], "files": ["key.bin", "a.ini"]}
    kustomization = {"resources": ["maps.yaml", "secret.yaml"], "patches": [{"path": "patch.yaml"}]}
    files = {
        "kustomization.yaml": kustomization | {"secretGenerator": [generator]},
        "maps.yaml": [config_map("open"), config_map("patched")],
        "secret.yaml": key.encrypt(secret(pin=canary), only="^stringData$"),
        "patch.yaml": key.encrypt(config_map("patched", url=canary), only="^data$"),
        "a.env": key.encrypt(f"TOKEN={canary}\n", "dotenv"),
        "a.ini": key.encrypt(f"[db]\npassword = {canary}\n", "ini"),
        "key.bin": key.encrypt(b"\0\xffbinary", "binary"),
    }
    render = await project.render(files, decryption=key.settings)
    untouched, patched, login, made = render.manifests
    assert (untouched.sensitive, patched.sensitive, patched.body["data"]) == (False, True, {"url": canary})
    assert login.body == secret(pin=canary)
    with masking(render.masks):
        assert mask_object(made.body, sensitive=True)["type"] == "Opaque"
    data = {name: base64.b64decode(value) for name, value in made.body["data"].items()}
    assert (data["TOKEN"], data["key.bin"]) == (canary.encode(), b"\0\xffbinary")
    assert data["a.ini"].decode().split() == ["[db]", "password", "=", canary]


async def test_helm_gets_decrypted_values_and_its_errors_hide_them(project, key, canary):
    files = chart("web") | {"web/other-environment.yaml": key.encrypt({"a": "b"})}
    files["web/secrets.yaml"] = key.encrypt({"colour": canary, "pin": "x7q", "number": 918273640})
    app = {"path": "web", "helm": {"valuesFiles": ["secrets.yaml"]}, "decryption": key.settings}
    [manifest] = (await project.render(files, **app)).manifests
    assert (manifest.body["data"], manifest.sensitive) == ({"colour": canary}, True)
    quoting = "{{ with .Values }}{{ fail (cat .colour (b64enc .colour) .pin .number) }}{{ end }}"
    assert "): *** *** *** ***. " in await project.error({"web/templates/fail.yaml": quoting}, **app)


async def test_without_a_key_every_use_is_an_error(project, key):
    sealed = key.encrypt(secret(pin="1"), only="^stringData$")
    await project.render({"plain/s.yaml": sealed}, path="plain", name="has-key", decryption=key.settings)
    files = {"built/s.yaml": sealed, "built/kustomization.yaml": "resources: [s.yaml]"}
    project.write(files | chart("web") | {"web/s.yaml": sealed})
    for path, helm in [("plain", {}), ("built", {}), ("web", {"valuesFiles": ["s.yaml"]})]:
        message = await project.error(path=path, helm=helm)
        assert message.startswith(f"{path}/s.yaml: it is encrypted with SOPS, and the app has no key")


async def test_ciphertext_is_never_rendered(project, key):
    sealed = key.encrypt(secret(pin="1"), only="^stringData$")
    files = {"cut/s.yaml": sealed.partition(b"sops:")[0], "web/s.yaml": sealed, **chart("web")}
    files["web/templates/s.yaml"] = encoded(secret()).replace(
        b"stringData: {}", b'data: {file: {{ .Files.Get "s.yaml" | b64enc }} }'
    )
    project.write(files)
    for path, field in [("cut", "stringData.pin"), ("web", "data.file")]:
        assert f"{field} is still encrypted" in await project.error(path=path, decryption=key.settings)


async def test_a_bad_key_is_explained_and_a_good_one_is_then_picked_up(
    project, key, other_key, canary, tmp_path
):
    project.write({"s.yaml": key.encrypt(secret(pin=canary), only="^stringData$")})
    file = tmp_path / "key.txt"
    app = {"decryption": {"ageKey": {"file": str(file)}}}
    assert "cannot read the secret in file" in await project.error(**app)
    file.write_text(key.recipient)
    assert "the app's key is not an age identity" in await project.error(**app)
    file.write_text(other_key.path.read_text())
    assert "the app's age key is not one of its recipients" in await project.error(**app)
    file.write_text(other_key.path.read_text() + key.path.read_text(), newline="\r\n")
    assert await project.names(**app) == ["login"]
    edited = (project.path / "s.yaml").read_text().replace("name: login", "name: other")
    assert "it was changed after it was encrypted" in await project.error({"s.yaml": edited}, **app)


async def test_no_piece_of_a_decrypted_value_is_taken_for_a_variable_and_shown(project, key):
    files = {"s.yaml": key.encrypt(secret(pin="a${canary}b"), only="^stringData$")}
    message = await project.error(files, decryption=key.settings, substitute={})
    assert "stringData.pin uses a ${VARIABLE}, which is not set" in message and "canary" not in message


@pytest.mark.parametrize("form", ["yaml", "json", "dotenv"])
async def test_a_key_service_that_the_file_names_is_not_called(project, key, other_key, server, form):
    vault = {"vault_address": server.url, "engine_path": "sops", "key_name": "a", "enc": "vault:v1:a"}
    vault["created_at"] = "2026-01-01T00:00:00Z"
    text = key.encrypt("a=b\n" if form == "dotenv" else '{"a": "b"}', form).decode()
    if form == "dotenv":
        text += "".join(f"sops_hc_vault__list_0__map_{name}={value}\n" for name, value in vault.items())
    else:
        text = re.sub(
            r'(?m)^(\s*)(?="?age"?:)',
            rf'\1"hc_vault": [{json.dumps(vault)}]{"," * (form == "json")}\n\1',
            text,
        )
    assert server.url in text
    project.write({"kustomization.yaml": {"secretGenerator": [{"name": "a", "files": ["s"]}]}, "s": text})
    assert "not one of its recipients" in await project.error(decryption=other_key.settings)
    assert len(await project.bodies(decryption=key.settings)) == 1
    assert server.requests == []


@pytest.mark.parametrize(
    "field",
    [
        'binaryData: {p: {{ .Files.Get "s.yaml" | b64enc }} }',
        'data: {p: {{ .Files.Get "wide.yaml" | b64enc }} }',
        'data: {p: "echo {{ .Files.Get "s.yaml" | printf "x%s" | b64enc }} | base64 -d" }',
    ],
)
async def test_ciphertext_in_base64_is_never_rendered(project, key, field):
    sealed = key.encrypt({"a": "b"})
    files = chart("web") | {"web/s.yaml": sealed, "web/wide.yaml": sealed.decode().encode("utf-16")}
    files["web/templates/map.yaml"] = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n{field}"
    assert "ata.p is still encrypted" in await project.error(files, path="web")


@pytest.mark.parametrize(("before", "after"), [("\ufeff", ""), ("", "\ufeff")])
async def test_a_dotenv_may_get_a_byte_order_mark_before_or_after_encryption(project, key, before, after):
    generator = {"secretGenerator": [{"name": "a", "envs": ["a.env"]}]}
    clean = await project.bodies({"kustomization.yaml": generator, "a.env": "A=one\nB=two\n"})
    sealed = after.encode() + key.encrypt(f"{before}A=one\r\nB=two\r\n", "dotenv")
    assert await project.bodies({"a.env": sealed}, decryption=key.settings) == clean
