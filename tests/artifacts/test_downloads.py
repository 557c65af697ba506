"""Chart repositories, proxies and certificates that Helm accepts, and where a credential may go."""

import io
import json
import os
import ssl

import pytest

from gitsync.config.base import SecretRef
from gitsync.model.errors import SourceError
from gitsync.source import chart_index, http
from gitsync.source.chart_index import Archive, read_index
from gitsync.source.charts import Charts
from gitsync.source.http import Endpoint
from tests.cluster.outside import tunnel
from tests.render.helpers import FileServer, run
from tests.support.registry import StandInRegistry

ANCHORED = b"""
entries:
  web: &all
    - &first {version: 1.0.0, urls: &urls [a.tgz], digest: aa, annotations: {next: [&next 1.1.0]}}
    - {annotations: {last: [{is: &last 1.2.0}]}, version: *next, urls: *urls}
    - {version: *last, <<: *first}
  site: *all
"""


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_an_index_may_use_anchors_within_a_limit(monkeypatch):
    versions = {
        "1.0.0": Archive("a.tgz", "aa"),
        "1.1.0": Archive("a.tgz", ""),
        "1.2.0": Archive("a.tgz", "aa"),
    }
    assert read_index(io.BytesIO(ANCHORED)) == {"web": versions, "site": versions}
    monkeypatch.setattr(chart_index, "MAX_SHARED_VALUES", 10)
    with pytest.raises(SourceError, match="YAML anchors"):
        read_index(io.BytesIO(ANCHORED))


def test_an_index_in_json_may_hold_emoji():
    entry = {"description": "\N{ROCKET}." * 20_000, "version": "1.0.0", "urls": ["a.tgz"]}
    index = json.dumps({"entries": {"web": [entry]}}, indent="\t").encode()
    assert read_index(io.BytesIO(index)) == {"web": {"1.0.0": Archive("a.tgz", "")}}


async def test_a_repository_may_have_a_query_and_a_version_of_two_parts(tmp_path):
    (tmp_path / "index.yaml").write_text("entries: {web: [{version: 1.2, urls: [web.tgz]}]}")
    (tmp_path / "web.tgz").write_text("chart")
    with FileServer(tmp_path) as server:
        assert await Charts().pull(Endpoint(f"{server.url}?sig=a"), "web", "1.2.0", 100) == b"chart"
    assert [path for path, _ in server.requests] == ["/index.yaml?sig=a", "/web.tgz?sig=a"]


@pytest.mark.parametrize(
    ("url", "is_given"),
    [
        ("https://A.example:443/x.tgz", True),
        ("http://a.example/x.tgz", False),
        ("https://b.example?@a.example/x.tgz", False),
        ("https://b.example#@a.example/x.tgz", False),
    ],
)
def test_a_password_is_for_the_host_that_a_request_would_reach(url, is_given):
    assert bool(Endpoint("https://a.example", "me", SecretRef(env="A")).to(url).password) is is_given


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://charts.example/", "http://proxy.example:3128"),
        ("https://11.0.0.1/", "http://proxy.example:3128"),
        ("http://charts.example/", None),
        ("https://10.1.2.3:8443/", None),
        ("https://[fd00::1]/", None),
        ("https://charts.corp.example/", None),
        ("https://localhost/", None),
        ("https://notcorp.example/", "http://proxy.example:3128"),
    ],
)
def test_the_proxy_is_chosen_as_by_helm(url, proxy, no_proxies, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.example:1080")
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, fd00::/8,*.corp.example")
    assert http.proxy_for(url) == proxy


async def test_a_request_goes_through_the_proxy(registry, no_proxies, monkeypatch):
    monkeypatch.setattr(http, "is_loopback", lambda _: False)
    with StandInRegistry() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.host)
        await http.request(url := f"http://{registry.host}/v2/shop/tags/list", {}, None, 100)
    assert (proxy.requests, registry.requests) == ([(url, None)], [])


async def test_a_form_does_not_follow_a_redirect_to_another_host(registry, monkeypatch):
    handler = registry.RequestHandlerClass
    monkeypatch.setattr(handler, "do_POST", handler.do_GET, raising=False)
    with StandInRegistry() as other:
        registry.blobs_at, url = other, f"http://{registry.host}/blobs/token"
        answer = await http.request(url, {}, None, 100, method="POST", form={"refresh_token": "canary"})
    assert (answer.status, other.requests) == (307, [])


async def test_the_trusted_certificate_need_not_be_a_root(tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    run(*f"{request} -subj /CN=root -keyout root.key -out root.pem".split(), cwd=tmp_path)
    issued = "-subj /CN=tests -CA root.pem -CAkey root.key -addext subjectAltName=IP:127.0.0.1"
    run(*f"{request} {issued} -keyout tls.key -out tls.pem".split(), cwd=tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "tls.pem", tmp_path / "tls.key")
    with StandInRegistry(tls) as registry:
        answer = await http.request(f"https://{registry.host}/tags/list", {}, str(tmp_path / "tls.pem"), 100)
    assert answer.status == 200


async def test_a_request_goes_through_a_socks_proxy(registry, no_proxies, monkeypatch):
    monkeypatch.setattr(http, "is_loopback", lambda _: False)
    port = int(registry.host.rpartition(":")[2])
    async with tunnel("socks5", port) as (url, asked):
        monkeypatch.setenv("HTTP_PROXY", url)
        await http.request(f"http://localhost:{port}/v2/shop/tags/list", {}, None, 100)
    assert (asked, len(registry.requests)) == (["localhost"], 1)
