import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitsync.model.errors import SourceError
from gitsync.model.redact import redact
from gitsync.source.urls import canonical, check_ref, display, host_of, is_git_url, parse

SPELLINGS = {
    "github.com/acme/deploy": [
        "https://github.com/acme/deploy",
        "HTTPS://GitHub.com:443/Acme/Deploy.git/",
        "https://robot:hunter2-canary@github.com/acme/deploy.git",
        "git@github.com:acme/deploy.git",
        "ssh://git@ssh.github.com:443/acme/deploy.git",
    ],
    "git.example.com/ops/deploy": [
        "https://git.example.com/scm/OPS/deploy.git",
        "https://git.example.com:8443/bitbucket/scm/ops/deploy.git",
        "ssh://git@git.example.com:7999/ops/deploy.git",
    ],
    "dev.azure.com/acme/my shop/deploy": [
        "https://acme@dev.azure.com/acme/My%20Shop/_git/deploy",
        "git@ssh.dev.azure.com:v3/acme/My%20Shop/deploy",
        "https://acme.visualstudio.com/DefaultCollection/My%20Shop/_git/deploy",
        "acme@vs-ssh.visualstudio.com:v3/acme/My%20Shop/deploy",
    ],
    "dev.azure.com/acme/shop/shop": ["https://dev.azure.com/acme/_git/shop"],
    "gitlab.com/scm/team/deploy": ["https://gitlab.com/scm/team/deploy.git"],
    "::1/a/b": ["http://[::1]:3000/a/b.git", "git@[::1]:a/b"],
    "file:///srv/My Repo": ["file:///srv/My%20Repo.git", "file:///srv/My Repo/.git"],
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_every_spelling_of_a_repository_agrees(expected):
    assert all(map(is_git_url, SPELLINGS[expected]))
    assert {canonical(url) for url in SPELLINGS[expected]} == {expected}


@pytest.mark.parametrize("text", ["-", ".", "apps/prod", "a:b", "/srv/me@home:1"])
def test_anything_else_is_not_a_url(text):
    assert not is_git_url(text)


def test_a_directory_is_known_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert canonical("./apps/../prod/") == str(tmp_path.resolve() / "prod")


@pytest.mark.parametrize(
    "login", ["robot:CANARY-1", "robot:CANARY@2", "robot:CANARY/3", "robot:CANARY#?4", "CANARY-" + "t" * 20]
)
def test_credentials_leave_the_url(login):
    url = f"https://{login}@example.com/a/b.git"
    assert display(url) == parse(url).url == "https://example.com/a/b.git"
    assert "CANARY" not in canonical(url) + repr(parse(url)) + redact(login)


def test_an_ssh_user_is_not_a_credential():
    assert display("ssh://deploy:CANARY@example.com/a") == "ssh://deploy@example.com/a"


@pytest.mark.parametrize(
    "url",
    [
        "ssh://-option/a",
        "-option@example.com:a",
        "git@example.com:-option",
        "ssh://git@example.com:acme/deploy",
        "https:///a",
        "https://example.com/a%0Ab",
        "https://example.com/a?token=CANARY",
        "https://robot:CANARY@example.com:port/a",
        "file://relative/path",
        "git://example.com/a",
        "ext::program",
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(SourceError, match="is not a Git URL") as caught:
        parse(url)
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("ref", ["", "--all", "+main", "a:b", "v1.*", "main~1", "a b", "a\nb", "a..b", "a/"])
def test_a_malformed_ref_is_refused(ref):
    with pytest.raises(SourceError, match="not a valid ref"):
        check_ref(ref)


@given(st.sampled_from(["https://", "ssh://", "git@h:"]), st.text("a:/@[]%?#.1 -", max_size=20))
def test_any_url_has_a_canonical_form_and_parses_or_is_refused(start, rest):
    assert isinstance(canonical(start + rest), str)
    try:
        assert parse(start + rest).host
    except SourceError as error:
        assert "is not a Git URL" in str(error)


@pytest.mark.parametrize(
    ("address", "host"),
    [
        ("https://me:secret@Git.example.com/a.git", "git.example.com:443"),
        ("http://git.example.com:3000/a", "git.example.com:3000"),
        ("oci://git.example.com/charts", "git.example.com:443"),
        ("git@git.example.com:a/b.git", "git.example.com:22"),
        ("git@git.example.com/a/b", "git.example.com:22"),
        ("git::ssh://git@git.example.com/a//b?ref=v1", "git.example.com:22"),
        ("github.com/a/b?ref=v1", "github.com:443"),
        ("git@[::1]:a", "::1:22"),
        ("https://[broken/a", ""),
    ],
)
def test_each_spelling_counts_against_its_host_and_port(address, host):
    assert host_of(address) == host
