# Written by scripts/write_deploy.py. Change it with a patch in your overlay.
apiVersion: v1
kind: Namespace
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
    pod-security.kubernetes.io/enforce: restricted
