silent:
  - monitoring.coreos.com/*Monitor
  - monitoring.coreos.com/PrometheusRule
rules: {}
