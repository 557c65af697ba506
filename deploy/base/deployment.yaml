# Written by scripts/write_deploy.py. Change it with a patch in your overlay.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gitsync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gitsync
    spec:
      serviceAccountName: gitsync
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: gitsync
      containers:
      - name: gitsync
        image: gitsync
        args:
        - run
        - -c
        - /etc/gitsync/config/gitsync.yaml
        env:
        - name: GITSYNC_CACHE_DIR
          value: /var/cache/gitsync
        ports:
        - name: http
          containerPort: 9292
        startupProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 3
        resources:
          requests:
            cpu: 50m
            memory: 192Mi
          limits:
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: config
          mountPath: /etc/gitsync/config
          readOnly: true
        - name: secrets
          mountPath: /etc/gitsync/secrets
          readOnly: true
        - name: cache
          mountPath: /var/cache/gitsync
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: config
        configMap:
          name: gitsync-config
      - name: secrets
        secret:
          secretName: gitsync-secrets
          optional: true
      - name: cache
        emptyDir: {}
      - name: tmp
        emptyDir: {}
