import subprocess

import pytest

from gitsync.model.errors import UsageError
from gitsync.model.fields import with_field
from gitsync.model.yamltext import load_documents
from gitsync.tools.install import ensure_program

SECRETS = "/etc/gitsync/secrets"
DIGEST = f"sha256:{'a' * 64}"


@pytest.fixture(scope="module")
def git(flux):
    return flux("source git deploy --url=https://git.example.com/acme/deploy --branch=main --interval=30s")


@pytest.fixture(scope="module")
def shop(flux):
    return flux("kustomization shop --source=deploy --path=./shop --prune --interval=10m")


@pytest.fixture(scope="module")
def charts(flux):
    return flux("source helm charts --url=https://charts.example.com")


def changed(body, **spec):
    return body | {"spec": body["spec"] | spec}


def test_a_plain_kustomization_carries_over_whole(imported, git, shop):
    result = imported("flux", git, shop)
    app = result.app("shop")
    assert (app.repo, app.ref, app.path) == ("https://git.example.com/acme/deploy", "main", "shop")
    assert (app.interval, app.prune, app.drift, app.adopt, app.windows) == (30, "guarded", "revert", True, ())
    assert result.notes == []


def test_a_kustomization_with_many_settings(imported, flux, shop):
    result = imported(
        "flux",
        flux(
            "source git deploy --url=ssh://git@h/acme/deploy --tag=1.10 --secret-ref=key --recurse-submodules"
        ),
        shop,
        flux(
            "kustomization pay --source=deploy --path=./pay --depends-on=shop --target-namespace=pay --wait "
            "--service-account=deployer --decryption-provider=sops --decryption-secret=age",
            force=True,
            postBuild={"substitute": {"N": "no"}},
            patches=[{"patch": "- {op: remove, path: /spec/replicas}", "target": {"kind": "Deployment"}}],
            healthCheckExprs=[{"apiVersion": "a.io/v1", "kind": "Db", "current": "status.ready"}],
        ),
    )
    app = result.app("pay")
    assert (app.ref, app.prune, app.namespace, app.depends_on) == ("1.10", "never", "pay", ("shop",))
    assert (app.service_account, app.recreate, app.submodules) == ("flux-system/deployer", True, True)
    assert (app.substitute, app.patches[0].target) == ({"N": "no"}, {"kind": "Deployment"})
    assert (app.health_checks[0].group, app.health_checks[0].ready_when) == ("a.io", "status.ready")
    assert app.auth.ssh_key.file == f"{SECRETS}/flux-system.key.identity"
    assert app.decryption.age_key.file == f"{SECRETS}/flux-system.age.age.agekey"
    assert result.mentions("copy identity from Secret flux-system/key")
    assert result.mentions("an age key is assumed; for other keys, set pgpKey")
    assert not result.parked()


def test_images_and_variables_from_the_cluster_carry_over(imported, git, shop):
    images, variables = [{"name": "a", "newTag": "2"}], {"substituteFrom": [{"kind": "Secret", "name": "a"}]}
    result = imported("flux", git, changed(shop, images=images, postBuild=variables))
    app = result.app("shop")
    assert (app.kustomize.edits, result.parked()) == ({"images": images}, set())
    assert [(each.kind, each.namespace, each.name) for each in app.substitute_from] == [
        ("Secret", "flux-system", "a")
    ]


def test_decryption_with_fluxs_own_identity_waits_for_the_keys_to_be_named(imported, git, shop):
    result = imported("flux", git, changed(shop, decryption={"provider": "sops"}))
    assert result.app("shop").decryption is None
    assert result.parked() and result.mentions("set ageKey, pgpKey, vault, awsKms")


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"buildMetadata": ["originAnnotations"]}, "spec.buildMetadata"),
        ({"suspend": True}, "spec.suspend"),
        ({"dependsOn": [{"name": "absent"}]}, "spec.dependsOn[0]"),
        ({"inventedLater": {"a": 1}}, "spec.inventedLater"),
    ],
)
def test_what_could_change_the_result_is_named_and_parks_the_app(imported, git, shop, spec, named):
    result = imported("flux", git, changed(shop, **spec))
    assert result.mentions(f"Kustomization flux-system/shop: {named}")
    assert result.parked() == {"shop"}


def test_a_kustomization_that_applies_flux_resources_is_parked(imported, git, shop):
    inventory = {"entries": [{"id": "shop_web_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"}]}
    assert imported("flux", git, shop | {"status": {"inventory": inventory}}).parked() == {"shop"}


def test_a_harmless_setting_is_named_without_parking(imported, git, shop):
    result = imported("flux", git, changed(shop, retryInterval="1m"))
    assert result.notes == ["Kustomization flux-system/shop: spec.retryInterval: not carried over"]
    assert not result.parked()


@pytest.mark.parametrize(
    ("ref", "expected", "parked"),
    [
        ({}, "master", False),
        ({"branch": "a", "commit": "abc1234"}, "abc1234", False),
        ({"semver": "1.x", "branch": "a"}, "1.x (range)", False),
        ({"semver": "newest"}, "0.0.0 (range)", True),
    ],
)
def test_refs_follow_fluxs_precedence(imported, git, shop, ref, expected, parked):
    result = imported("flux", changed(git, ref=ref), shop)
    assert (result.app("shop").followed, bool(result.parked())) == (expected, parked)


def test_a_release_keeps_the_name_that_its_objects_have(imported, flux, charts):
    release = flux(
        "helmrelease web --source=HelmRepository/charts --chart=nginx --chart-version=1.2.3 "
        "--target-namespace=shop --create-target-namespace",
        values={"replicaCount": 2},
    )
    result = imported("flux", charts, release)
    app = result.app("web")
    assert (app.helm.release_name, app.namespace, app.create_namespace) == ("shop-web", "shop", True)
    assert (app.helm.repo, app.helm.chart, app.helm.version) == (
        "https://charts.example.com",
        "nginx",
        "1.2.3",
    )
    assert (app.helm.values, app.drift, result.parked()) == ({"replicaCount": 2}, "report", set())


def test_a_range_of_versions_is_carried_over(imported, flux, charts):
    release = flux("helmrelease web --source=HelmRepository/charts --chart=nginx --chart-version=1.x")
    result = imported("flux", charts, release)
    assert (result.app("web").helm.version, result.parked()) == ("1.x", set())


def test_an_artifact_keeps_its_range_credentials_and_keys(imported, flux):
    url, ref = (
        "oci://registry.example.com/manifests/shop",
        {"semver": "1.x", "semverFilter": "^v", "tag": "a"},
    )
    source = changed(flux(f"source oci shop --url={url} --tag=a --secret-ref=login"), ref=ref)
    shop = flux("kustomization shop --source=OCIRepository/shop --path=./prod")
    result = imported(
        "flux", changed(source, verify={"provider": "cosign", "secretRef": {"name": "keys"}}), shop
    )
    app = result.app("shop")
    assert (app.repo, app.ref, app.semver, app.tag_filter, result.parked()) == (url, None, "1.x", "^v", set())
    assert "login" in app.auth.docker_config.file and app.signed_by.cosign_keys[0].endswith("cosign.pub")
    assert imported("flux", changed(source, verify={"provider": "notation"}), shop).parked() == {"shop"}


@pytest.mark.parametrize("holder", ["artifact", "chartRef", "chart.spec", "HelmChart"])
def test_signers_are_carried_over(imported, flux, holder):
    source = flux("source oci web --url=oci://registry.example.com/charts/web --tag=2.0.0")
    charts = flux("source helm charts --url=oci://registry.example.com/charts --namespace=sources")
    release = flux("helmrelease web --source=HelmRepository/charts.sources --chart=web")
    chart = flux("source chart web --source=HelmRepository/charts --chart=web --namespace=sources")
    users = {
        "artifact": flux("kustomization web --source=OCIRepository/web"),
        "chartRef": flux("helmrelease web --chart-ref=OCIRepository/web"),
        "HelmChart": flux("helmrelease web --chart-ref=HelmChart/web.sources"),
    }

    def signers(**verify):
        user = users.get(holder) or with_field(release, ("spec", "chart", "spec", "verify"), verify)
        result = imported("flux", charts, changed(source, verify=verify), changed(chart, verify=verify), user)
        assert not result.parked()
        app = result.app("web")
        return (app if holder == "artifact" else app.helm).signed_by.model_dump(exclude_defaults=True)

    beside = f"{SECRETS}/{'flux-system' if holder in ('artifact', 'chartRef') else 'sources'}"
    listed = ({"issuer": "^a$", "subject": "b"}, {"issuer": "c", "subject": "d"})
    assert signers() == signers(provider="cosign") == {"keyless": ({"issuer": ".*", "subject": ".*"},)}
    assert signers(matchOIDCIdentity=list(listed), trustedRootSecretRef={"name": "root"}) == {
        "keyless": listed,
        "trusted_root": f"{beside}.root.trusted_root.json",
    }
    assert signers(matchOIDCIdentity=list(listed), secretRef={"name": "keys"}) == {
        "cosign_keys": (f"{beside}.keys.cosign.pub",)
    }


def test_a_chart_outside_a_registry_cannot_be_verified(imported, flux, git, charts):
    for source in ("HelmRepository/charts", "GitRepository/deploy"):
        release = flux(f"helmrelease web --source={source} --chart=web")
        release = with_field(release, ("spec", "chart", "spec", "verify"), {"provider": "cosign"})
        assert imported("flux", git, charts, release).parked() == {"web"}


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        ({"tag": "1.0.0_a", "semver": "2.x", "digest": DIGEST}, ("1.0.0+a", DIGEST, None)),
        ({"tag": "stable", "digest": DIGEST}, (f"0.0.0+sha256.{'a' * 64}", DIGEST, None)),
        ({"tag": "stable"}, ("<=0.0.0", None, "stable")),
        ({}, ("<=0.0.0", None, "latest")),
    ],
)
def test_a_chart_keeps_its_digest_or_its_moving_tag(imported, flux, ref, expected):
    source = changed(flux("source oci web --url=oci://registry.example.com/charts/web --tag=a"), ref=ref)
    result = imported("flux", source, flux("helmrelease web --chart-ref=OCIRepository/web"))
    helm = result.app("web").helm
    assert (helm.version, helm.digest, helm.tag) == expected and not result.parked()


def test_charts_from_git_and_from_a_registry(imported, flux, git):
    local = flux("helmrelease local --source=GitRepository/deploy --chart=./charts/web")
    result = imported(
        "flux",
        git,
        with_field(
            local, ("spec", "chart", "spec", "valuesFiles"), ["./charts/web/values.yaml", "prod/b.yaml"]
        ),
        flux("source oci web --url=oci://registry.example.com/charts/web --tag=2.0.0"),
        flux("helmrelease remote --chart-ref=OCIRepository/web"),
    )
    local, remote = result.app("local"), result.app("remote").helm
    assert (local.path, local.helm.default_values_files) == (
        "charts/web",
        ("values.yaml", "../../prod/b.yaml"),
    )
    assert (remote.repo, remote.chart, remote.version) == (
        "oci://registry.example.com/charts",
        "web",
        "2.0.0",
    )
    assert not result.parked()


def test_alerts_and_receivers(imported, flux, git, shop):
    result = imported(
        "flux",
        git,
        shop,
        with_field(shop, ("metadata", "namespace"), "other") | {"spec": {"sourceRef": {"kind": "Bucket"}}},
        flux("kustomization pay --source=deploy"),
        flux("alert-provider chat --type=slack --secret-ref=slack"),
        flux("alert-provider host --type=gitea --address=https://git.example.com/a/b --secret-ref=gitea"),
        flux("alert-provider pager --type=pagerduty --secret-ref=pager"),
        flux("alert chat --provider-ref=chat --event-severity=error --event-source=Kustomization/shop"),
        flux("alert host --provider-ref=host --event-source=GitRepository/*"),
        flux("alert pager --provider-ref=pager --event-source=Kustomization/*"),
        flux("receiver push --type=github --event=push --secret-ref=hook --resource=GitRepository/deploy"),
    )
    chat, host = result.settings.notifications
    assert (chat.url.file, chat.apps) == (f"{SECRETS}/flux-system.slack.address", ("shop",))
    assert list(chat.events) == ["failed", "held", "recovered"]
    assert (host.api_url, host.apps) == ("https://git.example.com/api/v1", ("*",))
    assert result.settings.webhook.secret.file == f"{SECRETS}/flux-system.hook.token"
    assert result.mentions("Alert flux-system/pager: not imported")
    assert result.mentions("Kustomization other/shop: not imported")


def test_equal_names_are_told_apart(imported, git, shop):
    source = {"kind": "GitRepository", "name": "deploy", "namespace": "flux-system"}
    twin = with_field(changed(shop, sourceRef=source), ("metadata", "namespace"), "eu")
    user = with_field(changed(twin, dependsOn=[{"name": "shop"}]), ("metadata", "name"), "pay.v2")
    result = imported("flux", git, shop, twin, user)
    assert [app.name for app in result.settings.apps] == ["shop", "eu-shop", "pay-v2"]
    assert result.app("pay-v2").depends_on == ("eu-shop",)


def test_no_secret_is_printed(imported, flux, git, shop, charts):
    values = {
        "db": {"password": "CANARY1", "existingSecret": "kept-name", "url": "postgres://u:CANARY2@db/x"},
        "env": [{"name": "API_TOKEN", "value": "CANARY3"}, {"name": "MODE", "value": "kept-mode"}],
        "copied": "from-a-Secret-CANARY4",
    }
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
    result = imported(
        "flux",
        changed(git, url="https://me:CANARY5@git.example.com/r"),
        changed(
            shop,
            postBuild={"substitute": {"DB_PASSWORD": "CANARY6"}},
            patches=[{"patch": "{kind: Secret, data: {a: CANARY7}}"}, {"patch": "a: [CANARY8"}],
        ),
        charts,
        flux("helmrelease web --source=HelmRepository/charts --chart=a --chart-version=1.0.0", values=values),
        flux("alert-provider chat --type=slack --address=https://hooks.example.com/CANARY9"),
        flux("alert chat --provider-ref=chat --event-source=Kustomization/*"),
        secret | {"stringData": {"a": "from-a-Secret-CANARY4"}},
    )
    assert "CANARY" not in result.text
    assert "kept-name" in result.text
    assert "kept-mode" in result.text
    assert result.mentions("db.password may be a secret")
    assert result.parked() == {"shop", "web"}


def test_text_in_a_note_stays_a_comment(imported, git, shop):
    result = imported("flux", git, changed(shop, **{"a\nshards: 9\u2028shards: 8": 1}))
    assert result.settings.shards == 1


def test_nothing_to_import_says_why(imported, shop):
    with pytest.raises(UsageError, match="no GitRepository or OCIRepository in the input"):
        imported("flux", shop)


def test_the_cluster_gives_what_the_files_give(cluster, namespace, flux, tmp_path):
    """With Flux's own definitions, so the server's defaults are in the objects."""
    export = [
        ensure_program("flux"),
        "install",
        "--export",
        "--components=source-controller,kustomize-controller",
    ]
    bodies = [each.value for each in load_documents(subprocess.check_output(export), "flux")]
    for body in bodies:
        if body["metadata"]["name"].startswith(("gitrepositories.", "kustomizations.")):
            cluster.apply(body)
    inputs = [
        flux(f"source git deploy --url=https://git.example.com/r --branch=main -n {namespace}"),
        flux(f"kustomization shop --source=deploy --path=./shop -n {namespace}"),
    ]
    for body in inputs:
        cluster.create(body)

    def run(*arguments, stdin=None):
        done = subprocess.run(
            ["gitsync", "import", "flux", *arguments], input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    live = run("--kubeconfig", cluster.kubeconfig, "-n", namespace)
    assert live.stderr == f"GitRepository {namespace}/deploy: spec.timeout: not carried over\n"
    assert (
        live.stdout
        == run("-", stdin=cluster.kubectl("get", "gitrepo,ks", "-n", namespace, "-o", "yaml")).stdout
    )
    assert "path: ./shop" in live.stdout
