# Kinds are GROUP/KIND, with * as a wildcard. Add one here only where the conventions get it wrong.

# Healthy with no status, even where the schema declares conditions: nothing writes them by default.
silent:
  - "*.crossplane.io/*ProviderConfig"
  - "*.upbound.io/*ProviderConfig"
  - apiextensions.crossplane.io/Composition
  - apiextensions.crossplane.io/EnvironmentConfig
  - argoproj.io/AppProject
  - argoproj.io/CronWorkflow
  - argoproj.io/*Template
  - cilium.io/Cilium*NetworkPolicy
  - cilium.io/CiliumL2AnnouncementPolicy
  - configuration.konghq.com/Kong*Plugin
  - extensions.istio.io/*
  - gateway.networking.k8s.io/ReferenceGrant
  - keda.sh/*TriggerAuthentication
  - kyverno.io/*CleanupPolicy
  - loki.grafana.com/AlertingRule
  - monitoring.coreos.com/AlertmanagerConfig
  - monitoring.coreos.com/PodMonitor
  - monitoring.coreos.com/Probe
  - monitoring.coreos.com/PrometheusRule
  - monitoring.coreos.com/ScrapeConfig
  - monitoring.coreos.com/ServiceMonitor
  - networking.istio.io/*
  - notification.toolkit.fluxcd.io/Alert
  - notification.toolkit.fluxcd.io/Provider
  - pkg.crossplane.io/*Config
  - security.istio.io/*
  - telemetry.istio.io/*

# Healthy with no status when the CRD is not at hand. Where it is, its schema decides.
usuallySilent:
  - "*/*MachineTemplate"
  - "*/*ProviderConfig"
  - "*/*ProviderConfigUsage"
  - "*/*Schedule"
  - "*projectcalico.org/*NetworkPolicy"
  - "*projectcalico.org/IPPool"
  - cloud.google.com/BackendConfig
  - dapr.io/Component
  - elbv2.k8s.aws/IngressClassParams
  - helm.cattle.io/HelmChartConfig
  - k8s.nginx.org/GlobalConfiguration
  - kueue.x-k8s.io/ResourceFlavor
  - metallb.io/*Advertisement
  - metallb.io/IPAddressPool
  - networking.gke.io/FrontendConfig
  - opentelemetry.io/Instrumentation
  - policy.karmada.io/*PropagationPolicy
  - policy.linkerd.io/Server
  - redis.redis.opstreelabs.in/Redis
  - redis.redis.opstreelabs.in/RedisSentinel
  - secrets-store.csi.x-k8s.io/SecretProviderClass
  - snapshot.storage.k8s.io/VolumeSnapshotClass
  - tekton.dev/Pipeline
  - tekton.dev/Task
  - traefik.containo.us/*
  - traefik.io/*
  - triggers.tekton.dev/*TriggerBinding

# The first rule whose `when` (CEL) is true decides. If none is, the conventions do.
rules:
  - kinds: [argoproj.io/Rollout]
    when: metadata.annotations['rollout.argoproj.io/workload-generation'] != status.workloadObservedGeneration
    health: Progressing
    say: Waiting for its controller to see the change to the workload it refers to
  - kinds: [argoproj.io/Rollout]
    when: size(status.pauseConditions) > 0
    health: Progressing
    say: Paused part of the way through, until its timer ends or someone promotes it

  - kinds: [argoproj.io/Application]
    when: status.sync.status == 'Synced' && status.health.status == 'Healthy'
    health: Healthy
    say: Synced and healthy

  # Ready only says that Ceph answers.
  - kinds: [ceph.rook.io/CephCluster]
    when: status.ceph.health == 'HEALTH_ERR'
    health: Degraded
    say: Ceph reports HEALTH_ERR; see status.ceph

  # AllInjected and AllRecovered take turns.
  - kinds: [chaos-mesh.org/*Chaos]
    when: >-
      status.conditions.exists(c, c.type == 'Selected' && c.status == 'True')
      && status.conditions.exists(c, c.type in ['AllInjected', 'AllRecovered'] && c.status == 'True')
    health: Healthy
    say: The experiment has reached all its targets

  # Errors of earlier runs stay in the status.
  - kinds: [clickhouse.altinity.com/ClickHouseInstallation, clickhouse-keeper.altinity.com/*]
    when: status.status == 'Completed'
    health: Healthy
    say: The operator has completed its last run

  - kinds: [core.gardener.cloud/Shoot]
    when: metadata.labels['shoot.gardener.cloud/status'] == 'unhealthy'
    health: Degraded
    say: Gardener has labelled the cluster unhealthy

  # Ready counts deployments, so it is true before the first fetch.
  - kinds: [fleet.cattle.io/GitRepo]
    when: status.gitJobStatus == 'Failed'
    health: Degraded
    say: Fleet's job failed to read the repository; see its conditions
  - kinds: [fleet.cattle.io/GitRepo]
    when: status.gitJobStatus == 'InProgress'
    health: Progressing
    say: Fleet is reading the repository

  # Older versions of Gloo give the state as a number.
  - kinds: [gateway.solo.io/*, gloo.solo.io/*]
    when: status.state in [2, 3] || status.statuses.exists(name, status.statuses[name].state in [2, 3])
    health: Degraded
    say: Gloo rejected it or warns about it; see the reason in its status
  - kinds: [gateway.solo.io/*, gloo.solo.io/*]
    when: status.state == 0 || status.statuses.exists(name, status.statuses[name].state == 0)
    health: Progressing
    say: Waiting for Gloo to accept it
  - kinds: [gateway.solo.io/*, gloo.solo.io/*]
    when: status.state == 1 || (size(status.statuses) > 0 && status.statuses.all(name, status.statuses[name].state == 1))
    health: Healthy
    say: Gloo has accepted it

  - kinds: [grafana.integreatly.org/Grafana]
    when: status.stage != 'complete' && status.stageStatus == 'success'
    health: Progressing
    say: The operator has stages left to run

  - kinds: [kubevirt.io/VirtualMachine]
    when: status.printableStatus == 'Stopped' && (spec.running == false || spec.runStrategy in ['Halted', 'Manual'])
    health: Suspended
    say: The machine is switched off

  # An output is inactive while no flow uses it, and problems include mere deprecations.
  - kinds: [logging.banzaicloud.io/*Flow, logging.banzaicloud.io/*Output]
    when: status.active == false && size(status.problems) > 0
    health: Degraded
    say: It is not in use and has problems; see status.problems
  - kinds: [logging.banzaicloud.io/*Output]
    when: status.active == false
    health: Healthy
    say: No flow uses it yet

  - kinds: [longhorn.io/Volume]
    when: status.robustness in ['degraded', 'faulted']
    health: Degraded
    say: Some or all of its replicas are lost; see status.robustness
  - kinds: [longhorn.io/Volume]
    when: status.conditions.exists(c, c.type == 'Restore' && c.reason == 'RestoreFailure')
    health: Degraded
    say: Its backup could not be restored; see its condition Restore
  # A standby volume follows its backups for as long as it is one.
  - kinds: [longhorn.io/Volume]
    when: >-
      !status.?isStandby.orValue(false) && (status.?restoreRequired.orValue(false)
      || status.conditions.exists(c, c.type == 'Restore' && c.status == 'True'))
    health: Progressing
    say: Waiting for its backup to be restored
  - kinds: [longhorn.io/Volume]
    when: >-
      status.state == 'detached' && status.conditions.exists(c, c.type == 'Scheduled' && c.status == 'True')
      && !status.conditions.exists(c, c.type == 'Restore' && (c.status == 'True' || c.?reason.orValue('') != ''))
    health: Healthy
    say: Scheduled, and not in use

  # Both words name the step before an installation.
  - kinds: [operators.coreos.com/ClusterServiceVersion, operators.coreos.com/Subscription]
    when: status.phase == 'InstallReady' || status.state == 'UpgradeAvailable'
    health: Progressing
    say: Waiting for the operator to be installed

  # Its conditions are a log, and keep past errors.
  - kinds: [pxc.percona.com/PerconaXtraDBCluster, psmdb.percona.com/PerconaServerMongoDB]
    when: status.state == 'ready'
    health: Healthy
    say: The cluster is ready
  - kinds: [pxc.percona.com/PerconaXtraDBCluster, psmdb.percona.com/PerconaServerMongoDB]
    when: status.state == 'paused'
    health: Suspended
    say: The cluster is paused

  # No condition speaks for the database, and a count of zero is left out.
  - kinds: [postgres-operator.crunchydata.com/PostgresCluster]
    when: >-
      status.instances.exists(each, each.?readyReplicas.orValue(0) < each.replicas
      || each.?updatedReplicas.orValue(0) < each.replicas)
    health: Progressing
    say: Waiting for its instances to be updated and ready

  - kinds: [serving.kserve.io/InferenceService]
    when: >-
      metadata.annotations['serving.kserve.io/stop'] == 'true'
      && status.conditions.exists(c, c.type == 'Stopped' && c.status == 'True')
    health: Suspended
    say: It is stopped (serving.kserve.io/stop)
  # The last model keeps serving, and keeps Ready true, while a new one loads or fails to.
  - kinds: [serving.kserve.io/InferenceService]
    when: status.modelStatus.transitionStatus in ['BlockedByFailedLoad', 'InvalidSpec']
    health: Degraded
    say: The model cannot be loaded; see status.modelStatus
  - kinds: [serving.kserve.io/InferenceService]
    when: status.modelStatus.transitionStatus == 'InProgress'
    health: Progressing
    say: The model is loading

  - kinds: ["*.services.k8s.aws/*"]
    when: status.conditions.exists(c, c.type == 'ACK.Recoverable' && c.status == 'True')
    health: Degraded
    say: The controller is retrying after an error; see its condition ACK.Recoverable

  - kinds: [source.toolkit.fluxcd.io/HelmRepository]
    when: spec.type == 'oci' && !has(status.conditions)
    health: Healthy
    say: An OCI repository is only an address, and gives no health signal

  - kinds: [sparkoperator.k8s.io/ScheduledSparkApplication]
    when: status.scheduleState == 'Scheduled'
    health: Healthy
    say: Scheduled
