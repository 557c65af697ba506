# For a cluster's administrator: gitsync in its own namespace, able to apply anything anywhere.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gitsync
resources:
  - namespace.yaml
  - ../../base
  - rbac.yaml
