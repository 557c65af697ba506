# Written by scripts/write_deploy.py. Change it with a patch in your overlay.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gitsync-state
  labels:
    app.kubernetes.io/name: gitsync
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  resourceNames:
  - gitsync-key
- apiGroups:
  - ""
  resources:
  - secrets
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gitsync-state
  labels:
    app.kubernetes.io/name: gitsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gitsync-state
subjects:
- kind: ServiceAccount
  name: gitsync
