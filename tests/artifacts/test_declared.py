"""Signers of apps that are declared in Git."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.render.helpers import encoded

KEYLESS = {"keyless": [{"issuer": "a", "subject": "b"}]}
OCI = "oci://registry.invalid/charts"


def resource(api, kind, name, namespace="flux-system", **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def tree(folder, *resources):
    (folder / "apps.yaml").write_bytes(encoded(list(resources)))
    argv = [Path(sys.executable).with_name("gitsync"), "tree", folder, "--name=root", "--offline"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("of_chart", [False, True])
def test_a_child_may_name_identities_but_no_trusted_root(tmp_path, of_chart):
    def child(signers):
        helm = {"repo": OCI, "chart": "shop", "version": "1.0.0", "signedBy": signers}
        spec = {"repo": OCI} | ({"helm": helm} if of_chart else {"signedBy": signers})
        return resource("gitsync.dev/v1", "App", "shop", **spec)

    code, said = tree(tmp_path, child(KEYLESS))
    assert code == 0, said
    code, said = tree(tmp_path, child(KEYLESS | {"trustedRoot": "/root.json"}))
    assert code == 1 and "signedBy.trustedRoot" in said and "may name no local file" in said


def test_the_keys_of_a_release_are_beside_its_source(tmp_path):
    source = {"kind": "HelmRepository", "name": "charts", "namespace": "sources"}
    chart = {
        "chart": "shop",
        "version": "1.0.0",
        "sourceRef": source,
        "verify": {"secretRef": {"name": "keys"}},
    }
    keys = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys", "namespace": "sources"}}
    code, said = tree(
        tmp_path,
        resource("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", "sources", type="oci", url=OCI),
        resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", chart={"spec": chart}),
        keys | {"stringData": {"README": "No key"}},
    )
    assert code == 1 and "signedBy needs a key" in said, said
