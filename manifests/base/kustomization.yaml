apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - web.yaml
  - cache.yaml
# The ConfigMap's name ends in a hash of its content, so editing the page rolls the pods.
configMapGenerator:
  - name: pages
    files:
      - index.html
labels:
  - pairs:
      app.kubernetes.io/part-of: shop
