# The daemon, with rights to its own state only. An overlay adds the rights to apply apps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - service.yaml
  - deployment.yaml
configMapGenerator:
  - name: gitsync-config
    files: [gitsync.yaml]
    options:
      # The daemon reloads the file, so a change needs no new pods.
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: gitsync
