apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - disruption-budget.yaml
replicas:
  - name: web
    count: 2
images:
  - name: nginxinc/nginx-unprivileged
    newTag: 1.27-alpine
