# Example Prometheus rules. They expect the scrape job to be named gitsync.
# `max by` joins replicas, so a change of leader does not restart an alert's clock.
groups:
  - name: gitsync
    rules:
      - alert: GitsyncDown
        expr: absent(up{job="gitsync"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gitsync replica answers. Look at its pods and their logs.

      - alert: GitsyncNoLeader
        expr: max by (namespace) (gitsync_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gitsync replica leads, so nothing is synced. Check its link to the API server and its right to Leases.

      - alert: GitsyncConfigRefused
        expr: min by (namespace) (gitsync_config_loaded) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: gitsync refused its new configuration and runs on the old one. Its log gives the line; fix it before a pod restarts.

      - alert: GitsyncSyncFailing
        expr: max by (namespace, app) (gitsync_app_sync{status="Failed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: App {{ $labels.app }} fails to sync. `gitsync status {{ $labels.app }}` gives the cause.

      - alert: GitsyncAppUnhealthy
        expr: |
          max by (namespace, app) (gitsync_app_health{status=~"Degraded|Progressing"})
          unless on (namespace, app) gitsync_app_suspended == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: App {{ $labels.app }} is not healthy. `gitsync status {{ $labels.app }}` names the objects.

      - alert: GitsyncPruneHeld
        expr: max by (namespace, app) (gitsync_app_held) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: App {{ $labels.app }} waits to delete objects. Restore them in Git, or run `gitsync approve {{ $labels.app }}`.

      - alert: GitsyncLeftSuspended
        expr: max by (namespace, app) (gitsync_app_suspended) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: App {{ $labels.app }} has been suspended for a day. `gitsync resume {{ $labels.app }}` ends that.

      - alert: GitsyncWebhooksRefused
        expr: |
          sum by (namespace) (increase(gitsync_webhooks_total{code=~"401|503"}[1h])) > 0
          unless sum by (namespace) (increase(gitsync_webhooks_total{code="202"}[1h])) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: gitsync refuses every webhook, so pushes wait for the next poll. Check that both ends have the same secret.

      - alert: GitsyncNotificationsLost
        expr: sum by (namespace, type) (increase(gitsync_notifications_total{result!="sent"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications to {{ $labels.type }} were lost. gitsync's log gives the receiver's answer.
