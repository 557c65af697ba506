#!/usr/bin/env bash
# Installs Alertmanager for the tests of notifications. For Debian and Ubuntu; run it as root.
# The package is only unpacked, because installing it would start a server on every interface.
set -euo pipefail
unpacked=$(mktemp -d)
trap 'rm -r "$unpacked"' EXIT
cd "$unpacked"

apt-get download -qq prometheus-alertmanager
dpkg --extract ./*.deb .
# Debian's build does not start without its templates in this place.
install -D --mode=644 --target-directory=/usr/share/prometheus/alertmanager usr/share/prometheus/alertmanager/*.tmpl
install usr/bin/prometheus-alertmanager /usr/local/bin
