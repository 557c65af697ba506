#!/bin/sh
# Runs inside the image, as its user: each program starts, and a commit becomes healthy.
set -eu
export KUBECONFIG=/trial/kubeconfig

test "$(id -u)" != 0
ssh -G localhost >/dev/null # Only reads its settings, which needs the user's passwd entry.
gpg --version >/dev/null
gitsync install --repo https://git.example.com/deploy.git --image gitsync >/dev/null

# A file for a PGP key opens with the exported key alone.
mkdir -p /tmp/sealed
gpg --batch --quiet --passphrase '' --quick-generate-key trial future-default
gpg --export-secret-keys --armor >/tmp/trial.asc
echo '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"pin": "1"}}' |
  "$(gitsync tools install sops)" encrypt --input-type json --output-type json --pgp \
    "$(gpg --list-keys --with-colons | grep -m 1 ^fpr | cut -d : -f 10)" /dev/stdin >/tmp/sealed/login.json
gpgconf --kill all
echo '{version: 1, apps: [{name: sealed, repo: sealed, decryption: {pgpKey: {file: trial.asc}}}]}' >/tmp/sealed.yaml
gitsync render -c /tmp/sealed.yaml | grep 'name: login'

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
