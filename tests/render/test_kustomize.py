import json
import secrets

import pytest

from tests.render.helpers import Link, chart, config_map, deployment, encoded, kubectl_reads, run, secret

SCALE = [{"op": "replace", "path": "/spec/replicas", "value": 3}]
SHOP = {
    "base/kustomization.yaml": {
        "resources": ["all.yaml"],
        "configMapGenerator": [{"name": "page", "files": ["index=page.html"], "envs": ["site.env"]}],
    },
    "base/all.yaml": [config_map(mode="on", port="80"), deployment()],
    "base/page.html": "<p>héllo</p>\n",
    "base/site.env": "COLOUR=red\n",
    "debug/kustomization.yaml": {"kind": "Component", "commonAnnotations": {"debug": "yes"}},
    "prod/kustomization.yaml": {
        "resources": ["../base"],
        "components": ["../debug"],
        "namePrefix": "prod-",
        "namespace": "prod",
        "images": [{"name": "web", "newTag": "1.10"}],
        "secretGenerator": [{"name": "login", "literals": ["user=me"]}],
        "transformers": ["labels.yaml"],
        "patches": [{"path": "sidecar.yaml"}, {"patch": json.dumps(SCALE), "target": {"kind": "Deployment"}}],
    },
    "prod/sidecar.yaml": deployment() | {"spec": {"template": {"spec": {"containers": [{"name": "log"}]}}}},
    "prod/labels.yaml": {
        "apiVersion": "builtin",
        "kind": "LabelTransformer",
        "metadata": {"name": "labels"},
        "labels": {"tier": "prod"},
        "fieldSpecs": [{"path": "metadata/labels", "create": True}],
    },
}


async def test_an_overlay_gives_what_kustomize_and_kubectl_give(project):
    render = await project.render(SHOP, path="prod")
    assert [m.body for m in render.manifests] == kubectl_reads(
        run("kustomize", "build", project.path / "prod")
    )
    assert [str(manifest.origin) for manifest in render.manifests] == [
        *("base/kustomization.yaml", "base/all.yaml:1", "prod/kustomization.yaml", "base/all.yaml:9")
    ]
    # The patch put another container first.
    image = render.manifests[-1].locate(("spec", "template", "spec", "containers", 1, "image"))
    assert (project.path / image.file).read_text().splitlines()[image.line - 1].strip() == "image: web:1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_saved_on_windows_give_the_same_objects(project, encoding):
    clean = await project.bodies(SHOP, path="prod")
    texts = {name: encoded(content).decode() for name, content in SHOP.items() if "html" not in name}
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}
    assert await project.bodies(saved, path="prod") == clean


async def test_links_inside_the_repository_work(project):
    files = {"app/kustomization.yaml": {"resources": ["base", "map.yaml"]}, "app/base": Link("../base")}
    files |= {"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": config_map("a")}
    files |= {"app/map.yaml": Link("../shared/b.yaml"), "shared/b.yaml": config_map("b")}
    render = await project.render(files, path="app")
    assert [manifest.origin.file for manifest in render.manifests] == ["app/base/a.yaml", "shared/b.yaml"]


PLUGIN = {"apiVersion": "example.com/v1", "kind": "Tool", "metadata": {"name": "tool"}}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("resources:\n- map.yaml\n- gone.yaml\n", "app/kustomization.yaml:3: gone.yaml does not exist"),
        ("resources: [folder]", "the folder app/folder has no kustomization.yaml"),
        ("resources: [tabs.yaml]", "app/tabs.yaml:2: this line is indented with a tab"),
        ("resources: [unnamed.yaml]", "app/unnamed.yaml:1: metadata.name is missing"),
        ("resources: [twice.yaml]", "app/twice.yaml:6: the key 'data' is repeated. Kustomize takes"),
        ("resource: [map.yaml]", 'unknown field "resource"'),
        ("", "app/kustomization.yaml: it is empty"),
        ("kind: Kustomization", "kustomization.yaml is empty"),
        ("kind: Kustomization\nresources:\n", "kustomization.yaml is empty"),
        ("generators: [plugin.yaml]", "app/plugin.yaml:1: only Kustomize's built-in generators"),
        ("configMapGenerator: [{name: a, envs: [old.env]}]", "app/old.env: it is not UTF-8 text"),
        ("helmCharts: [{name: a}]", "helmCharts is not allowed. Set `kustomize: {helmCharts: true}`"),
    ],
)
async def test_a_broken_kustomization_is_explained(project, body, message):
    files = {"app/map.yaml": config_map(), "top.yaml": config_map(), "app/folder/a.yaml": config_map()}
    files |= {"app/tabs.yaml": "a:\n\tb: c", "app/plugin.yaml": PLUGIN, "app/old.env": b"A=caf\xe9"}
    files |= {
        "app/unnamed.yaml": "apiVersion: v1\nkind: Pod",
        "app/twice.yaml": encoded(config_map()) + b"data: {}",
    }
    error = await project.error(files | {"app/kustomization.yaml": body}, path="app")
    assert message in error and "gitsync-render" not in error


async def test_an_empty_list_of_resources_means_none(project):
    assert await project.bodies({"kustomization.yaml": "resources: []"}) == []


def broken_secrets():
    def built(content=None, **body):
        files = {"kustomization.yaml": {"resources": ["s.yaml"], **body}, "s.yaml": content or secret(a="b")}
        return files | {"p.json": json.dumps(adding), "s.env": "A=CANARY\nCANARY!\n"}

    whole, target = secret(pin="CANARY"), {"kind": "Secret"}
    adding = [{"op": "add", "path": "/stringData/pin", "value": "CANARY"}, "no operation"]
    for key in ("kind", "metadata"):
        yield built({name: value for name, value in whole.items() if name != key})
    yield built(whole | {"metadata": "login"})
    yield built(encoded(whole) + b"  pin: CANARY\n")
    yield built(encoded(whole).replace(b"pin: ", b""))
    yield built(secretGenerator=[{"name": "a", "literals": ["CANARY"]}])
    yield built(secretGenerator=[{"name": "a", "envs": ["s.env"], "behavior": "merge"}])
    yield built(patches=[{"patch": encoded(whole | {"metadata": {}}).decode()}])
    yield built(patches=[{"patch": encoded(whole).decode() + "  a: b: c"}])
    yield built(patchesStrategicMerge=[encoded(whole | {"metadata": {}}).decode()])
    yield built(patches=[{"patch": json.dumps(adding), "target": target}])
    yield built(patchesJson6902=[{"path": "p.json", "target": target | {"name": "login"}}])
    yield built(patchesJson6902=[{"patch": json.dumps(adding), "target": target | {"name": "login"}}])


@pytest.mark.parametrize("files", list(broken_secrets()))
async def test_a_broken_secret_is_not_quoted(project, files):
    canary = b"canary-" + secrets.token_hex(4).encode()  # A new one each time, as protection lasts.
    files = {name: encoded(content).replace(b"CANARY", canary) for name, content in files.items()}
    assert "canary" not in await project.error(files)


async def test_nothing_is_downloaded_unless_the_app_allows_it(project, server):
    (server.folder / "map.yaml").write_bytes(encoded(config_map("remote")))
    url = f"{server.url}/map.yaml"
    for body in (
        {"resources": [f"{server.url}/acme/base.git//app?ref=v1"]},
        {"patches": [{"path": url}]},
        {"transformers": [url]},
        {"configMapGenerator": [{"name": "a", "files": [f"key={url}"]}]},
        {"resources": [url]},
    ):
        assert "set `kustomize: {remoteBases: true}`" in await project.error({"kustomization.yaml": body})
    assert server.requests == []
    assert await project.names(kustomize={"remoteBases": True}) == ["remote"]


async def test_helm_charts_come_from_the_repository_or_the_cache(project, server, each_helm):
    local = {"name": "web", "releaseName": "web", "valuesFile": "blue.yaml"}
    pinned = {"name": "cache", "repo": server.url, "version": "1.0.0", "valuesInline": {"colour": "green"}}
    files = chart("charts/web", "colour: {{ .Values.colour }}\n  token: x{{ randAlpha 12 }}")
    files |= {"kustomization.yaml": {"helmCharts": [pinned, local]}, "blue.yaml": {"colour": "blue"}}
    cache, web = (await project.render(files, kustomize={"helmCharts": True})).manifests
    assert (cache.body["data"], cache.unstable) == ({"said": "green 1.0.0"}, ())
    assert (web.body["data"]["colour"], web.unstable) == ("blue", (("data", "token"),))
    assert [path for path, _ in server.requests] == ["/index.yaml", "/cache-1.0.0.tgz"]
