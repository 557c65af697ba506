#!/bin/sh
# Runs inside the image, as its user: each program starts, and a commit becomes healthy.
set -eu
export KUBECONFIG=/trial/kubeconfig

test "$(id -u)" != 0
ssh -G localhost >/dev/null # Only reads its settings, which needs the user's passwd entry.
gpg --version >/dev/null
gitsync install --repo https://git.example.com/deploy.git --image gitsync >/dev/null
"$(gitsync tools install sops)" --version --disable-version-check

mkdir -p /tmp/repo/web /tmp/repo/chart/templates
cd /tmp/repo
cat >web/kustomization.yaml <<'END'
resources: [web.yaml]
END
cat >web/web.yaml <<'END'
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
END
cat >chart/Chart.yaml <<'END'
{apiVersion: v2, name: chart, version: 1.0.0}
END
cat >chart/templates/settings.yaml <<'END'
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
END
git init --quiet --initial-branch=main
git add .
git -c user.name=trial -c user.email=trial@example.com commit --quiet --message "Add two apps"

for path in web chart; do
  gitsync sync --from file:///tmp/repo --path "$path" --timeout 1m
done
gitsync status
