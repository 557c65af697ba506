# For a tenant who holds the built-in admin role in one namespace. Nothing here is cluster-scoped,
# and nothing names the namespace: `kubectl apply -n NAMESPACE -k` decides.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - rbac.yaml
