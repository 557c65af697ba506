apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - name: nginxinc/nginx-unprivileged
    newTag: 1.28-alpine
