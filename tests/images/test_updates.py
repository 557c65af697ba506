"""`gitsync images update` and `gitsync check`, with no cluster."""

import os
import shutil
import subprocess
from datetime import timedelta

import pytest

from gitsync.model import clock
from gitsync.tools.locations import cache_dir
from tests.apply.test_leaks import Age
from tests.cli.calling import call
from tests.images.helpers import FILE, on_next_request
from tests.support.cli import gitsync
from tests.support.repo import Repo
from tests.support.sshd import free_port

NO_DIGEST = f"sha256:{'0' * 64}"


@pytest.fixture
def pass_time(monkeypatch):
    now = [clock.now()]
    monkeypatch.setattr(clock, "now", lambda: now[0])
    return lambda minutes: now.insert(0, now[0] + timedelta(minutes=minutes))


def test_the_newest_tag_of_the_last_page_is_written_once(shop):
    before = shop.start("1.0.0", "1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.9.0", "2.0.0")
    assert f"{FILE}:1: {shop.image}:1.0.0 -> {shop.image}:1.9.0" in shop.changes_nothing("--dry-run")
    result = gitsync("images", "update", "-c", shop.config, "-o", "json")
    [change] = result.json["updates"][0]["changes"]
    assert (result.code, change["commit"], change["line"]) == (0, shop.tip(), 1)
    assert (shop.read(), shop.tip("main^")) == (shop.text("1.9.0"), before)
    assert shop.repo.git("log", "-1", "--format=%an %s") == "gitsync Update web to 1.9.0"
    assert (shop.repo.git("status", "--short"), shop.repo.git("fsck", "--strict")) == ("", "")
    assert "Nothing to change" in shop.changes_nothing()


def test_all_paths_and_policies_of_a_branch_share_one_commit(shop):
    shop.publish("1.0.0", "1.5.0", "2.5.0")
    files = {f"{env}/{n}/ä b.yaml": shop.text("1.0.0") for env in ("staging", "prod") for n in range(45)}
    shop.repo.commit(files | {"other/web.yaml": shop.text("1.0.0"), "prod/README.md": shop.text("1.0.0")})
    (shop.repo.path / "prod/0/ä b.yaml").chmod(0o755)
    before = shop.repo.commit({})
    entries = [shop.entry(shop.policy(semver="*"), path="staging"), shop.entry(path="prod")]
    shop.write({"imageUpdates": entries})
    shop.update()
    assert shop.repo.git("diff", "--shortstat", "--summary", before, "main").splitlines() == [
        "90 files changed, 90 insertions(+), 90 deletions(-)"
    ]
    assert (shop.tip("main^"), shop.read("staging/7/ä b.yaml")) == (before, shop.text("2.5.0"))
    assert shop.read("prod/7/ä b.yaml") == shop.text("1.5.0")
    assert [path for path, _ in shop.registry.requests].count("/v2/acme/web/tags/list") == 1


def test_a_bare_repository_with_no_ref_is_written_on_its_default_branch(shop, tmp_path):
    shop.start("1.0.0", "1.1.0")
    shop.repo.git("clone", "--bare", ".", tmp_path / "bare.git")
    shop.configure(repo=(tmp_path / "bare.git").as_uri(), ref=None)
    shop.update()
    assert "1.1.0" in shop.repo.git("--git-dir", tmp_path / "bare.git", "show", f"main:{FILE}")


@pytest.mark.parametrize("current", ["1.5.0", "2.0.0", "v3", "1.5", "1.5.0-rc.1"])
def test_a_short_list_downgrades_nothing(shop, current):
    shop.start(current, "1.0.0", "1.4.0")
    assert f"{current} stays, as it is newer than 1.4.0" in shop.changes_nothing()


def test_a_word_is_replaced_and_a_tag_with_no_place_in_the_order_is_reported(shop):
    shop.start("hotfix-7", "1.4.0")
    assert f"{FILE}:1: policy web cannot tell whether hotfix-7 is older" in shop.changes_nothing(code=1)
    shop.start("latest")
    shop.update()
    assert shop.read() == shop.text("1.4.0")


def test_a_tag_under_a_marker_for_a_whole_image_is_not_overwritten(shop):
    shop.publish("1.1.0")
    shop.repo.commit({FILE: "tag: 1.0.0 # gitsync.dev/image: web\n"})
    assert "For a tag alone, add :tag" in shop.changes_nothing(code=1)


@pytest.mark.parametrize("way", ["revert", "edit", "merge", "move"])
def test_what_a_person_took_back_stays_out_until_a_newer_tag_comes(shop, way):
    shop.start("1.0.0", "1.1.0", "1.2.0")
    shop.update()
    repo, file = shop.repo, "moved/web.yaml" if way == "move" else FILE
    if way == "revert":
        repo.git("revert", "--no-edit", "HEAD")
    else:
        repo.git("switch", "-c", "undo")
        repo.commit({FILE: None} | {file: "# back\n" + shop.text("1.0.0")})
        repo.git("switch", "main")
        repo.git("merge", "--no-ff" if way == "merge" else "--ff-only", "undo")
    reverted = shop.tip()[:7]
    repo.commit({"later.txt": "x"})
    shutil.rmtree(cache_dir())
    assert f"commit {reverted} took 1.2.0 back" in shop.changes_nothing()
    shop.publish("1.2.1")
    shop.update()
    assert shop.text("1.2.1") in shop.read(file)


def test_a_revert_by_force_push_counts_too(shop):
    before = shop.start("1.0.0", "1.1.0")
    shop.update()
    shop.repo.git("reset", "--hard", before)
    assert "a force-push took 1.1.0 back" in shop.changes_nothing()


def test_a_reverted_tag_outside_the_range_holds_nothing_back(shop):
    shop.start("2.0.0", "1.1.0", "2.0.0")
    shop.start("1.0.0")
    shop.update()
    assert shop.read() == shop.text("1.1.0")


def test_a_new_line_catches_up_with_the_others(shop):
    shop.start("1.0.0", "1.1.0")
    shop.update()
    shop.repo.commit({FILE: shop.read() + "other_" + shop.text("1.0.0")})
    shop.update()
    assert shop.read().count("1.1.0") == 2


def test_a_push_that_loses_a_race_is_made_afresh_on_the_new_head(shop, monkeypatch):
    shop.start("1.0.0", "1.1.0")
    theirs = []
    on_next_request(
        shop.registry, monkeypatch, lambda: theirs.append(shop.repo.commit({FILE: "a: b\n" + shop.read()}))
    )
    shop.update()
    assert (shop.read(), [shop.tip("main^")]) == ("a: b\n" + shop.text("1.1.0"), theirs)


def test_a_commit_that_is_dropped_during_a_round_is_not_brought_back(shop, monkeypatch):
    before = shop.start("1.0.0", "1.1.0")
    shop.repo.commit({"leaked.txt": "x"})
    on_next_request(shop.registry, monkeypatch, lambda: shop.repo.git("reset", "--hard", before))
    shop.update()
    assert shop.tip("main^") == before


def test_age_counts_from_first_sight_and_outlasts_the_command(shop, pass_time):
    shop.configure(shop.policy(minAge="10m"))
    shop.start("1.0.0", "1.1.0")
    assert "1.1.0 is younger than minAge until" in shop.changes_nothing()
    pass_time(9)
    shop.publish("1.2.0")
    shop.changes_nothing()
    pass_time(1)
    shop.update()
    assert shop.read() == shop.text("1.1.0")
    pass_time(9)
    shop.update()
    assert shop.read() == shop.text("1.2.0")


def test_a_tag_that_is_pushed_again_is_young_again(shop, pass_time):
    shop.configure(shop.policy(minAge="10m"))
    shop.start("1.0.0", "1.1.0")
    shop.changes_nothing()
    pass_time(10)
    shop.publish("1.1.0")
    shop.changes_nothing()
    pass_time(10)
    shop.update()
    assert shop.read() == shop.text("1.1.0")


def test_a_name_a_tag_and_a_digest_move_together_and_are_held_together(shop):
    def text(name, tag, digest):
        values = {"name": name, "tag": tag, "digest": digest}
        return "".join(f'{k}: {v} # {{"$imagepolicy": "apps:web:{k}"}}\n' for k, v in values.items())

    shop.repo.commit({FILE: text("old.example.com/web", "1.0.0", shop.publish("1.0.0"))})
    digest = shop.publish("1.1.0")
    shop.update()
    assert shop.read() == text(shop.image, "1.1.0", digest)
    shop.repo.git("revert", "--no-edit", "HEAD")
    shop.changes_nothing()


def test_a_digest_beside_a_tag_is_never_left_stale(shop):
    digest = shop.publish("1.1.0")
    shop.repo.commit({FILE: shop.text(f"1.0.0@{NO_DIGEST}"), "b.yaml": shop.text("1.0.0")})
    shop.update()
    assert (shop.read(), shop.read("b.yaml")) == (shop.text(f"1.1.0@{digest}"), shop.text("1.1.0"))
    shop.configure(shop.policy(pinDigest=True, followDigest=False))
    shop.update()
    assert shop.read("b.yaml") == shop.text(f"1.1.0@{digest}")
    shop.publish("1.1.0")
    shop.changes_nothing()


def test_a_moving_tag_is_followed_until_it_flips(shop):
    shop.configure(shop.policy(semver=None, pattern="^latest$"))
    first = shop.publish("latest")
    shop.start(f"latest@{first}")
    second = shop.publish("latest")
    shop.update()
    assert shop.read() == shop.text(f"latest@{second}")
    shop.registry.tags["latest"] = first
    assert "is not written again" in shop.changes_nothing()


def test_two_updates_that_disagree_about_a_line_come_to_rest(shop):
    shop.start("5", "3", "5", "20")
    rising = shop.policy(semver=None, pattern=r"^\d+$")
    for policy in (rising, rising | {"descending": True}):
        shop.configure(policy)
        shop.update()
    for policy in (rising, rising | {"descending": True}):
        shop.configure(policy)
        shop.changes_nothing()


@pytest.mark.parametrize("spares_clear_text", [False, True])
def test_a_file_of_sops_still_decrypts(shop, tmp_path, spares_clear_text):
    def sops(*arguments, stdin):
        command = ["sops", *arguments, "--input-type=yaml", "--output-type=yaml", "/dev/stdin"]
        env = os.environ | {"SOPS_AGE_KEY": age.identity}
        return subprocess.run(
            command, input=stdin, env=env, check=True, capture_output=True, text=True
        ).stdout

    age, only = Age(tmp_path / "age.key"), ["--mac-only-encrypted"] * spares_clear_text
    plain = shop.text("1.0.0") + "password: open-sesame\n"
    encrypted = sops(
        *only, "--encrypt", f"--age={age.recipient}", "--encrypted-regex=^password$", stdin=plain
    )
    shop.publish("1.1.0")
    shop.repo.commit({FILE: encrypted})
    if spares_clear_text:
        shop.update()
    else:
        assert "SOPS guards this file" in shop.changes_nothing(code=1)
    assert ("web:1.1.0" in sops("--decrypt", stdin=shop.read())) == spares_clear_text


def test_a_digest_alone_moves_only_from_a_tag_that_is_known_to_be_older(shop):
    def text(digest):
        return f"digest: {digest} # gitsync.dev/image: web:digest\n"

    older, wanted, newer = (shop.publish(tag) for tag in ("1.0.0", "1.1.0", "2.0.0"))
    shop.repo.commit({"a.yaml": text(older), "b.yaml": text(newer), "c.yaml": text(NO_DIGEST)})
    assert "b.yaml:1: this digest is of no tag up to 1.1.0" in shop.update(code=1).err
    assert [shop.read(f"{name}.yaml") for name in "abc"] == [text(wanted), text(newer), text(wanted)]


def test_a_page_that_fails_changes_nothing(shop):
    shop.start("1.0.0", "1.0.0", "1.1.0", "1.2.0")
    shop.registry.failing = "last="
    assert f"policy web changes nothing: {shop.image}: the host answered HTTP 503" in shop.changes_nothing(
        code=1
    )


def test_a_registry_that_is_down_stops_only_its_own_policies(shop):
    shop.configure(shop.policy(), shop.policy(name="db", image=f"127.0.0.1:{free_port()}/acme/db"))
    shop.publish("1.1.0")
    shop.repo.commit({FILE: shop.text("1.0.0"), "db.yaml": shop.text("1.0.0", "db")})
    assert "policy db changes nothing" in shop.update(code=1).err
    assert (shop.read(), shop.read("db.yaml")) == (shop.text("1.1.0"), shop.text("1.0.0", "db"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"repo": "http://ci:a-long-password@127.0.0.1:{port}/acme/deploy.git"}, "the host does not answer"),
        ({"ref": "mian"}, "has no branch mian"),
        ({"path": "ap"}, "has no ap on that branch"),
    ],
)
def test_a_repository_that_cannot_be_read_is_reported(shop, settings, said):
    shop.start("1.0.0", "1.1.0")
    shop.configure(**{key: value.format(port=free_port()) for key, value in settings.items()})
    output = shop.changes_nothing(code=1)
    assert (said in output, "a-long-password" in output) == (True, False)


def test_a_push_that_the_host_refuses_is_reported(shop):
    shop.start("1.0.0", "1.1.0")
    hook = shop.repo.path / ".git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert "(pre-receive hook declined). If the branch is protected" in shop.changes_nothing(code=1)


def test_a_checkout_with_changes_is_left_alone(shop):
    shop.start("1.0.0", "1.1.0")
    (shop.repo.path / FILE).write_text("mine")
    assert "unstaged changes" in shop.changes_nothing(code=1)


def test_a_damaged_cache_is_mended(shop):
    shop.start("1.0.0", "1.0.0")
    shop.update()
    for file in cache_dir().glob("git/*/repository/objects/??/*"):
        file.chmod(0o644)
        file.write_bytes(b"broken")
    shop.publish("1.1.0")
    shop.update()
    assert shop.read() == shop.text("1.1.0")


def test_mirrors_are_called_for_the_registry_and_the_repository(shop):
    shop.publish("1.1.0")
    shop.repo.commit({FILE: "image: registry.invalid/acme/web:1.0.0 # gitsync.dev/image: web\n"})
    entry = shop.entry(shop.policy(image="registry.invalid/acme/web"), repo="https://git.invalid/deploy")
    mirrors = {
        "https://git.invalid/deploy": shop.repo.url,
        "oci://registry.invalid": f"oci://{shop.registry.host}",
    }
    shop.write({"imageUpdates": [entry], "mirrors": mirrors})
    shop.update()
    assert "image: registry.invalid/acme/web:1.1.0 " in shop.read()


def test_check_refuses_a_marker_that_names_no_policy(shop):
    shop.start("1.0.0", "1.1.0")
    assert "has 1 marker" in call("check", "-c", shop.config, "--strict").out
    shop.repo.commit(
        {"b.yaml": "a: b\n" + shop.text("1.0.0", "wbe") + 'c: d # {"$imagepolicy": "apps:db:tag"}'}
    )
    result = call("check", "-c", shop.config)
    assert result.code == 1
    assert "b.yaml:2: the marker names the policy wbe, and there is none" in result.out
    assert "b.yaml:3: the marker names the policy apps:db" in result.out
    assert "b.yaml:2" in shop.update(code=1).err
    assert shop.read() == shop.text("1.1.0")


def test_check_warns_of_what_it_cannot_read_and_of_a_secret_that_apps_share(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "one-for-both")
    auth = {"token": {"env": "TOKEN"}}
    app = {"name": "shop", "repo": shop.repo.url, "auth": auth}
    shop.configure(repo=Repo(tmp_path / "empty").url, auth=auth, apps=[app])
    result = call("check", "-c", shop.config)
    assert (result.code, "were not checked" in result.out) == (0, True)
    assert "app shop reads with a secret that imageUpdates pushes with" in result.out


def test_check_looks_for_the_files_and_programs_of_an_update(shop, tmp_path):
    shop.start("1.0.0")
    (tmp_path / "key").write_text("any")
    shop.configure(shop.policy(auth={"caFile": "no-such.pem"}), signingKey={"gpgKey": {"file": "key"}})
    said = call("check", "-c", shop.config).out
    assert ("no-such.pem is missing" in said, "found git, gpg" in said) == (True, True)


def test_policies_of_two_namespaces_are_not_taken_for_one(shop):
    shop.publish("1.1.0", "2.0.0")
    shop.repo.commit(
        {f"{it}.yaml": f'tag: 1.0.0 # {{"$imagepolicy": "{it}:web:tag"}}' for it in ("dev", "prod")}
    )
    assert "dev:web and prod:web would both mean the policy web" in shop.changes_nothing(code=1)
    shop.configure(shop.policy(), shop.policy(name="dev:web", semver="*"))
    shop.update()
    assert [shop.read(f"{it}.yaml").split()[1] for it in ("dev", "prod")] == ["2.0.0", "1.1.0"]
