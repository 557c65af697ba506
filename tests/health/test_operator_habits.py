"""Habits that operators' own API types and controllers show, each cut down to the fields that matter.

The verdicts are model-labelled. No operator runs here. The cases shaped the rules, so they estimate nothing.
"""

import pytest

from gitsync.health.assess import assess
from gitsync.health.schema import KindHints
from tests.health.objects import condition, having, make, widget

H, P, D = "Healthy", "Progressing", "Degraded"

# Judged under a made-up kind, so that only the general rules can answer.
HABITS = [
    ("Rook", {"phase": "Ready", "ceph": {"health": "HEALTH_OK", "previousHealth": "HEALTH_ERR"}}, H),
    ("Longhorn", having("Scheduled=True", "Restore=False", state="attached", robustness="healthy"), H),
    ("Longhorn", having("Unavailable=False", available=True), H),
    ("Percona", having("Ready=True", "Error=True:ErrorReconcile", "Ready=True", state="ready"), H),
    ("Percona", having("ready=True", "initializing=True", state="initializing"), P),
    ("Percona", having("ready=True", "error=True", state="error"), D),
    ("Percona", having("ready=True", "paused=True", "initializing=True", "ready=True", state="ready"), H),
    ("Crunchy", having("ProxyAvailable=True", instances=[{"replicas": 2, "readyReplicas": 2}]), H),
    ("Crunchy", having("ProxyAvailable=True", instances=[{"replicas": 2, "readyReplicas": 1}]), P),
    ("RabbitMQ", having("AllReplicasReady=True", "ClusterAvailable=True", "NoWarnings=False"), H),
    ("RabbitMQ", having("AllReplicasReady=False:NotAllPodsReady", "ClusterAvailable=True"), P),
    ("ClickHouse", {"status": "InProgress"}, P),
    ("Cassandra", having("Ready=True", "Stopped=False", "RollingRestart=False", "ScalingUp=False"), H),
    ("Cassandra", having("Ready=True", "RollingRestart=True"), P),
    ("K8ssandra", having("CassandraInitialized=True", error="None"), H),
    ("Scylla", having("Available=True", "Progressing=False:AsExpected", "Degraded=False:AsExpected"), H),
    ("TiDB", having("Ready=True", "Synced=True", "Suspended=False:Unsuspended"), H),
    ("CockroachDB", having("Initialized=True", "RestartedCluster=False", clusterStatus="Finished"), H),
    ("MinIO", {"currentState": "Initialized", "healthStatus": "green"}, H),
    ("MinIO", {"currentState": "Initialized", "healthStatus": "red"}, D),
    ("OpenSearch", {"state": "CREATED"}, H),
    ("KubeRay", having("HeadPodReady=True", "RayClusterSuspended=False", state="ready"), H),
    ("KubeRay", having("Ready=True:NonZeroServeEndpoints", "UpgradeInProgress=False:NoPendingCluster"), H),
    ("Spark", {"applicationState": {"state": "COMPLETED"}, "executorState": {"a": "FAILED"}}, H),
    ("Spark", {"applicationState": {"state": "SUBMISSION_FAILED"}}, D),
    ("Flink", {"lifecycleState": "STABLE", "jobStatus": {"state": "RUNNING"}, "error": ""}, H),
    ("Flink", {"lifecycleState": "ROLLED_BACK", "jobStatus": {"state": "RUNNING"}}, D),
    ("Flink", {"jobManagerDeploymentStatus": "DEPLOYED_NOT_READY"}, P),
    ("ACK", having("ACK.ResourceSynced=True", "ACK.Advisory=True"), H),
    ("ACK", having("ACK.ResourceSynced=False", "ACK.ReferencesResolved=True"), P),
    ("ACK", having("ACK.Terminal=True"), D),
    ("Azure", having(condition("Ready=False:AzureResourceNotFound", severity="Error")), D),
    ("tofu", having("Ready=True:NoDrift", "Plan=False:TerraformPlannedNoChanges"), H),
    ("Vault", having("VaultPing=True:Accepted", valid=True), H),
    ("Karpenter", having("Ready=True", "NodeRegistrationHealthy=Unknown:AwaitingReconciliation"), H),
    ("Kueue", having("Active=True:Ready", pendingWorkloads=4), H),
    ("Kueue", having("Finished=True:Failed"), D),
    ("Metal3", {"operationalStatus": "OK", "provisioning": {"state": "provisioned"}, "errorMessage": ""}, H),
    ("Metal3", {"operationalStatus": "OK", "provisioning": {"state": "inspecting"}}, P),
    ("OLM", having("CatalogSourcesUnhealthy=False:AllCatalogSourcesHealthy", state="AtLatestKnown"), H),
    ("OLM", having("InstallPlanPending=True:Installing", state="UpgradePending"), P),
    ("OLM", {"phase": "Succeeded", "conditions": [{"phase": "Failed"}, {"phase": "Succeeded"}]}, H),
    ("OLM", {"connectionState": {"lastObservedState": "READY"}}, H),
    ("OLM", having("Installed=True:Succeeded", "Progressing=True:Succeeded", "Deprecated=True"), H),
    ("OLM", having("Installed=True:Succeeded", "Progressing=True:Retrying"), P),
    ("OLM", having("Installed=True:Succeeded", "Progressing=False:Blocked"), D),
    ("OpenShift", having("Available=True", "Progressing=Unknown:NoData", "Upgradeable=False"), H),
    ("OpenShift", having("Updated=True", "Updating=False", "NodeDegraded=False"), H),
    ("OpenShift", having("Updated=False", "Updating=True", "NodeDegraded=False"), P),
    ("Kyverno", {"conditionStatus": having("WebhookConfigured=True", ready=True), "generated": False}, H),
    ("Kyverno", {"conditionStatus": having("WebhookConfigured=False", ready=False)}, P),
    ("Gatekeeper", {"created": True, "byPod": [{"observedGeneration": 1}]}, H),
    ("Gatekeeper", {"created": True, "byPod": [{"errors": [{"message": "no such rule"}]}]}, D),
    ("VPA", having("RecommendationProvided=True", "LowConfidence=True"), H),
    ("VPA", having("ConfigUnsupported=True"), D),
    ("Cilium", having("cilium.io/PoolConflict=False", "cilium.io/IPsAvailable=Unknown:noreason"), H),
    ("Cilium", having("cilium.io/PoolConflict=True", "cilium.io/IPsAvailable=Unknown:noreason"), D),
    ("Cilium", having("cilium.io/NoMatchingNode=False", "cilium.io/MissingPeerConfigs=False"), H),
    ("Cilium", having("io.cilium/bad-node-selector=False:error"), H),
    ("Tigera", having("Available=True", "Progressing=False:NotAvailable", "Degraded=False:NotAvailable"), H),
    ("MetalLB", having("Available=True", "Progressing=False:Progressing", "Degraded=False:Degraded"), H),
    ("NGINX", {"state": "Valid", "reason": "AddedOrUpdated"}, H),
    ("GKE", {"certificateStatus": "Active", "domainStatus": [{"status": "Active"}]}, H),
    ("GKE", {"certificateStatus": "Provisioning", "domainStatus": [{"status": "Active"}]}, P),
    ("Envoy Gateway", {"ancestors": [having("Accepted=True", "Overridden=True")]}, H),
    ("Tekton", having("Ready=True", "Available=True", "Progressing=True:NewReplicaSetAvailable"), H),
    ("Runners", {"phase": "Running", "currentRunners": 0, "failedEphemeralRunners": 0}, H),
    ("VictoriaMetrics", {"updateStatus": "operational"}, H),
    ("VictoriaMetrics", {"updateStatus": "expanding"}, P),
    ("Loki", having("Ready=True:ReadyComponents", "Failed=False:FailedComponents", "Warning=True"), H),
    ("Loki", having("Pending=True:PendingComponents", "Ready=False:ReadyComponents"), P),
    ("NVIDIA", having("Ready=True:Reconciled", "Error=False:Ready", state="ready"), H),
    ("KubeVirt", having("Ready=True", "LiveMigratable=False:DisksNotLiveMigratable", phase="Running"), H),
    ("KubeVirt", having("Ready=True", "AgentVersionNotSupported=True", phase="Running"), H),
    ("CDI", having("Ready=True", "Bound=True", "Running=False:Completed", phase="Succeeded"), H),
    ("CDI", having("Ready=False", "Running=True", phase="ImportInProgress"), P),
    ("Carvel", having("ReconcileSucceeded=True"), H),
    ("Carvel", having("ReconcileFailed=True"), D),
    ("Fleet", having("Ready=True", summary={"ready": 2, "desiredReady": 2}, gitJobStatus="Current"), H),
    ("Capsule", having("Ready=True:Succeeded", "Cordoned=False:Active", state="Active"), H),
    ("Karmada", having("Scheduled=True:Success", "FullyApplied=True"), H),
    ("Karmada", having("Scheduled=False:NoClusterFit"), P),
    ("Ansible", having("Failure=False", "Running=True:Successful", "Successful=True:Successful"), H),
    ("Ansible", having("Failure=False", "Running=True:Running", "Successful=False:Successful"), P),
    ("Ansible", having(condition("Running=True:Running", message="Running reconciliation")), P),
    ("LeaderWorkerSet", having("Available=True", "Progressing=False:GroupsProgressing"), H),
    ("LeaderWorkerSet", having("Available=False:AllGroupsReady", "UpdateInProgress=True"), P),
]


@pytest.mark.parametrize(("operator", "status", "health"), HABITS)
def test_the_general_rules_read_an_operator_s_habit(operator, status, health):
    verdict = assess(widget(status))
    assert verdict.health == health, f"{operator}: {verdict.message}"


@pytest.mark.parametrize(
    ("status", "health"),
    [
        (having("Degraded=True", "Ready=True", phase="Ready"), D),
        (having("Initializing=True", "Ready=True"), P),
        (having("Provisioning=True", "Degraded=True", "Running=True", phase="Running"), D),
        (having("ConfigReady=True", "DatabaseReady=Unknown:NoData"), P),
        (having("Ready=True", "Recoverable=True"), H),
        (having("Ready=True", "Error=True", "Synced=False", "Ready=True", phase="Ready"), D),
        (having("Available=Unknown:NoData", "Degraded=False"), P),
        (having("Installed=True", "UpgradeAvailable=False"), H),
        (having("Ready=True", pools=[{"replicas": 2, "readyReplicas": 1}]), H),
    ],
)
def test_a_habit_is_not_assumed_of_a_status_that_only_looks_like_it(status, health):
    assert assess(widget(status)).health == health


CRUNCHY = "postgres-operator.crunchydata.com/PostgresCluster"
EXCEPTIONS = [
    ("ceph.rook.io/CephCluster", having("Ready=True", ceph={"health": "HEALTH_ERR"}), D),
    ("ceph.rook.io/CephCluster", having("Ready=True", ceph={"health": "HEALTH_WARN"}), H),
    ("chaos-mesh.org/PodChaos", having("Selected=True", "AllInjected=True", "AllRecovered=False"), H),
    ("chaos-mesh.org/PodChaos", having("Selected=False", "AllInjected=True", "AllRecovered=True"), P),
    ("clickhouse.altinity.com/ClickHouseInstallation", {"status": "Completed", "errors": ["timeout"]}, H),
    ("fleet.cattle.io/GitRepo", having("Ready=True", gitJobStatus="Failed"), D),
    ("fleet.cattle.io/GitRepo", having("Ready=True", gitJobStatus="InProgress"), P),
    ("logging.banzaicloud.io/Output", {"active": False}, H),
    ("logging.banzaicloud.io/Flow", {"active": False, "problems": ["no such output"]}, D),
    ("longhorn.io/Volume", having("Scheduled=True", "Restore=False", state="detached"), H),
    ("longhorn.io/Volume", having("Scheduled=True", state="detached", robustness="faulted"), D),
    ("longhorn.io/Volume", having("Scheduled=True", "Restore=False:RestoreFailure", state="detached"), D),
    ("longhorn.io/Volume", having("Scheduled=True", "Restore=False:RestoreFailure", state="attached"), D),
    ("longhorn.io/Volume", having("Scheduled=True", "Restore=True", state="attached"), P),
    ("longhorn.io/Volume", having("Scheduled=True", state="detached", restoreRequired=True), P),
    (
        "longhorn.io/Volume",
        having("Scheduled=True", state="attached", restoreRequired=True, isStandby=True),
        H,
    ),
    (
        "psmdb.percona.com/PerconaServerMongoDB",
        having("initializing=True", "paused=True", state="paused"),
        "Suspended",
    ),
    ("pxc.percona.com/PerconaXtraDBCluster", having("initializing=True", "ready=True", state="ready"), H),
    ("s3.services.k8s.aws/Bucket", having("ACK.Recoverable=True"), D),
    ("operators.coreos.com/ClusterServiceVersion", {"phase": "InstallReady"}, P),
    ("operators.coreos.com/Subscription", {"state": "UpgradeAvailable"}, P),
    (CRUNCHY, having("ProxyAvailable=True", instances=[{"replicas": 2, "updatedReplicas": 2}]), P),
    (CRUNCHY, {"instances": [{"replicas": 2, "readyReplicas": 2}]}, P),
    (CRUNCHY, {"instances": [{"replicas": 2, "readyReplicas": 2, "updatedReplicas": 2}]}, H),
    ("sparkoperator.k8s.io/ScheduledSparkApplication", {"scheduleState": "Scheduled"}, H),
]


def of_kind(name, status):
    group, _, kind = name.partition("/")
    return make(f"{group}/v1", kind, status)


@pytest.mark.parametrize(("name", "status", "health"), EXCEPTIONS)
def test_an_exact_rule_reads_what_no_general_one_could(name, status, health):
    assert assess(of_kind(name, status)).health == health


@pytest.mark.parametrize(
    ("name", "status", "health"),
    [
        ("configuration.konghq.com/KongPlugin", None, H),
        ("kyverno.io/CleanupPolicy", {"lastExecutionTime": "2026-01-01T00:00:00Z"}, H),
        ("cilium.io/CiliumL2AnnouncementPolicy", having("io.cilium/bad-node-selector=True"), D),
    ],
)
def test_conditions_that_are_declared_but_never_come_are_not_waited_for(name, status, health):
    assert assess(of_kind(name, status), hints=KindHints(declares_conditions=True)).health == health


def test_an_operator_that_records_only_generations_that_worked_is_still_heard():
    status = having(condition("ReconcileSuccess=False:Error", message="no such class"), observedGeneration=1)
    verdict = assess(widget(status, generation=2))
    assert (verdict.health, verdict.final) == (P, False)
    assert verdict.message.endswith("Its last report: ReconcileSuccess is False (Error): no such class")
