# Written by scripts/write_deploy.py. Change it with a patch in your overlay.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
rules:
- apiGroups:
  - '*'
  resources:
  - '*'
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - impersonate
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  - roles
  verbs:
  - bind
  - escalate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gitsync
  labels:
    app.kubernetes.io/name: gitsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gitsync
subjects:
- kind: ServiceAccount
  name: gitsync
  namespace: gitsync
