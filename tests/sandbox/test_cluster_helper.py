"""Claims of "no writes" rest on this helper seeing the writes that there are."""

from tests.support.waiting import async_eventually


def test_the_audit_log_tells_app_writes_from_the_rest(cluster, namespace):
    path = cluster.path("ConfigMap", namespace=namespace)

    def create(name, agent="gitsync/1", **params):
        body = {"metadata": {"name": name}}
        cluster.request("POST", path, json=body, params=params, headers={"User-Agent": agent})

    create("earlier")
    mark = cluster.mark()
    create("real")
    create("dry", dryRun="All")
    create("gitsync-state")
    create("theirs", agent="helm/4")
    cluster.request("GET", path, params={"watch": "true", "timeoutSeconds": 1})

    assert [(write.name, write.code) for write in cluster.writes_since(mark)] == [("real", 201)]
    verbs = [entry.verb for entry in cluster.requests_since(mark) if entry.namespace == namespace]
    assert verbs == ["create"] * 4 + ["watch"]


def test_a_service_account_has_only_its_own_rights(cluster, namespace):
    kubeconfig = cluster.kubeconfig_for(namespace, "tenant")
    user = cluster.kubectl(f"--kubeconfig={kubeconfig}", "auth", "whoami", "-o", "json")
    assert f"system:serviceaccount:{namespace}:tenant" in user
    assert "system:masters" not in user


async def test_a_new_kind_is_found_as_soon_as_it_is_served(cluster, namespace):
    group = f"{namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    cluster.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"probes.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Probe", "plural": "probes"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    cluster.apply(
        {"apiVersion": f"{group}/v1", "kind": "Probe", "metadata": {"name": "a", "namespace": namespace}}
    )
    cluster.patch("Probe", "a", namespace, {"size": 2})
    probes = await async_eventually(lambda: cluster.list(f"Probe.{group}"))
    assert [probe["size"] for probe in probes] == [2]
    cluster.delete("CustomResourceDefinition", f"probes.{group}")
