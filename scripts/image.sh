#!/usr/bin/env bash
# Builds the image, then runs a real sync from inside it against `gitsync sandbox`.
#
#   IMAGE       the tag to build (gitsync:dev)
#   BASE_IMAGE  the Debian to start from. Without it, buildah bootstraps one, which needs root.
#   STORAGE_DRIVER, BUILDAH_LAYERS   buildah's own; `make e2e` sets them to keep layers between builds
#   GITSYNC     the command that runs the sandbox (gitsync)
#
# `image.sh build` and `image.sh try` do one half each.
set -euo pipefail
cd "$(dirname "$0")/.."

image=${IMAGE:-gitsync:dev}
gitsync=${GITSYNC:-gitsync}
work=$(mktemp -d)
sandbox='' container=''
use_docker=false
if docker info >/dev/null 2>&1; then
  use_docker=true
elif ! command -v buildah >/dev/null; then
  echo "Building the image needs a running Docker engine, or buildah and debootstrap." >&2
  exit 2
fi

# These settings work even inside an unprivileged container.
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=${STORAGE_DRIVER:-vfs}

clean_up() {
  if [ -n "$sandbox" ]; then kill "$sandbox" && wait "$sandbox" || true; fi
  if [ -n "$container" ]; then buildah rm "$container" >/dev/null; fi
  rm -rf "$work"
}
trap clean_up EXIT

bootstrap() {
  debootstrap --variant=minbase --include=ca-certificates bookworm "$work/debian"
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$work/debian" /
  buildah commit --quiet --rm "$container" "$1"
  container=''
}

build() {
  if $use_docker; then
    docker build ${BASE_IMAGE:+--build-arg "BASE_IMAGE=$BASE_IMAGE"} --tag "$image" .
    return
  fi
  local base=${BASE_IMAGE:-localhost/gitsync-debian} pull=--pull-never
  if [ -n "${BASE_IMAGE:-}" ]; then
    pull=--pull
  elif ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    bootstrap "$base"
  fi
  buildah bud "$pull" --build-arg "BASE_IMAGE=$base" --build-arg CA_BUNDLE=/run/ca.pem \
    --volume "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}:/run/ca.pem:ro" --tag "$image" .
}

try() {
  mkfifo "$work/path"
  $gitsync sandbox >"$work/path" &
  sandbox=$!
  exec 3<"$work/path"
  read -r kubeconfig <&3

  # The image's user must be able to read these; the folder above them stays private.
  mkdir "$work/trial"
  "$($gitsync tools install kubectl)" --kubeconfig "$kubeconfig" config view --flatten >"$work/trial/kubeconfig"
  cp scripts/inside_image.sh "$work/trial/"
  chmod -R a+rX "$work/trial"
  local command=(sh /trial/inside_image.sh)
  if $use_docker; then
    docker run --rm --network host --read-only --cap-drop ALL --tmpfs /tmp --tmpfs /var/cache/gitsync:mode=1777 \
      --volume "$work/trial:/trial:ro" --entrypoint tini "$image" -- "${command[@]}"
  else
    container=$(buildah from --pull-never "$image")
    buildah run --volume "$work/trial:/trial:ro" "$container" -- tini -s -- "${command[@]}"
  fi
  echo "$image synced a kustomization and a chart to Healthy."
}

case ${1:-both} in
  build) build ;;
  try) try ;;
  both) build; try ;;
  *) echo "usage: $0 [build|try]" >&2; exit 2 ;;
esac
