# yaml-language-server: $schema=gitsync.schema.json
# A private repository, a webhook, Slack, and apps that wait for each other.
version: 1
listen: 0.0.0.0:9292
dashboard:
  listen: 127.0.0.1:8080
webhook:
  secret: {file: /etc/gitsync/secrets/webhook-secret}
notifications:
  - type: slack
    url: {file: /etc/gitsync/secrets/slack-url}
    events: [drift, failed, held, recovered]
defaults:
  repo: https://git.example.com/acme/deploy.git
  ref: main
  interval: 5m # The webhook brings the speed; polling is the safety net.
  auth:
    token: {file: /etc/gitsync/secrets/git-token}
apps:
  - name: platform
    path: platform
    prune: never

  - name: shop
    path: shop/prod
    namespace: shop
    createNamespace: true
    dependsOn: [platform]
    timeout: 10m
    rollbackOnFailure: true
    windows:
      - kind: deny # Friday 16:00 to Monday 08:00
        schedule: "0 16 * * fri"
        duration: 64h
        timeZone: Europe/Berlin

  - name: search
    path: charts/search
    namespace: shop
    dependsOn: [shop]
    helm:
      valuesFiles: [values-prod.yaml]
      values:
        replicaCount: 3
    ignore:
      - kind: Deployment
        paths: [spec.replicas]
