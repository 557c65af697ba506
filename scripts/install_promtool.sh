#!/usr/bin/env bash
# Puts promtool into .venv/bin, for the tests of the metrics and alerts. For Debian and Ubuntu; needs no root.
# The package is only unpacked, because installing it would start a Prometheus server.
set -euo pipefail
bin=$(realpath "$(dirname "$0")/../.venv/bin")
unpacked=$(mktemp -d)
trap 'rm -r "$unpacked"' EXIT
cd "$unpacked"

# Newer releases give promtool a package of its own.
apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
dpkg --extract ./*.deb .
install usr/bin/promtool "$bin"
