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
  - extensions.istio.io/*
  - gateway.networking.k8s.io/ReferenceGrant
  - keda.sh/*TriggerAuthentication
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
  - cloud.google.com/BackendConfig
  - configuration.konghq.com/Kong*Plugin
  - metallb.io/*Advertisement
  - networking.gke.io/FrontendConfig
  - opentelemetry.io/Instrumentation
  - secrets-store.csi.x-k8s.io/SecretProviderClass
  - snapshot.storage.k8s.io/VolumeSnapshotClass
  - tekton.dev/Pipeline
  - tekton.dev/Task
  - traefik.containo.us/*
  - traefik.io/*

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

  - kinds: [core.gardener.cloud/Shoot]
    when: metadata.labels['shoot.gardener.cloud/status'] == 'unhealthy'
    health: Degraded
    say: Gardener has labelled the cluster unhealthy

  # Older versions of Gloo give the state as a number.
  - kinds: [gateway.solo.io/*, gloo.solo.io/*]
    when: status.state in [2, 3] || status.statuses.exists(name, status.statuses[name].state in [2, 3])
    health: Degraded
    say: Gloo rejected it or warns about it; see the reason in its status
  - kinds: [gateway.solo.io/*, gloo.solo.io/*]
    when: status.state == 0 || status.statuses.exists(name, status.statuses[name].state == 0)
    health: Progressing
    say: Waiting for Gloo to accept it

  - kinds: [grafana.integreatly.org/Grafana]
    when: status.stage != 'complete' && status.stageStatus == 'success'
    health: Progressing
    say: The operator has stages left to run

  - kinds: [kubevirt.io/VirtualMachine]
    when: status.printableStatus == 'Stopped' && (spec.running == false || spec.runStrategy in ['Halted', 'Manual'])
    health: Suspended
    say: The machine is switched off

  # The last model keeps serving, and keeps Ready true, while a new one loads or fails to.
  - kinds: [serving.kserve.io/InferenceService]
    when: status.modelStatus.transitionStatus in ['BlockedByFailedLoad', 'InvalidSpec']
    health: Degraded
    say: The model cannot be loaded; see status.modelStatus
  - kinds: [serving.kserve.io/InferenceService]
    when: status.modelStatus.transitionStatus == 'InProgress'
    health: Progressing
    say: The model is loading

  - kinds: [source.toolkit.fluxcd.io/HelmRepository]
    when: spec.type == 'oci' && !has(status.conditions)
    health: Healthy
    say: An OCI repository is only an address, and gives no health signal
