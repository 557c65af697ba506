# Written by scripts/write_deploy.py. Change it with a patch in your overlay.
apiVersion: v1
kind: Service
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
spec:
  selector:
    app.kubernetes.io/name: gitsync
  ports:
  - name: http
    port: 9292
    targetPort: http
