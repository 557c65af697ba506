#!/bin/bash
# The first process of the namespaces that isolation.py makes. It sets up their mounts and runs its arguments.
set -euo pipefail
if [ $$ != 1 ]; then
  echo "This script runs only inside the namespaces of make e2e." >&2
  exit 2
fi

# The folders that must stay may lie below one that is about to be covered, so they are opened first.
IFS=: read -ra kept <<<"$E2E_VISIBLE:$E2E_CACHE"
handles=()
for folder in "${kept[@]}"; do
  exec {handle}<"$folder"
  handles+=("$handle")
done
resolver=$(realpath -m /etc/resolv.conf) name_servers=$(cat /etc/resolv.conf)

mount --no-mtab -o remount,bind,ro /
for folder in /run /tmp /var/lib /var/log /var/tmp /dev/shm; do
  mount --no-mtab -t tmpfs tmpfs "$folder"
done
for index in "${!kept[@]}"; do
  mkdir -p "${kept[index]}"
  mount --no-canonicalize --bind "/proc/self/fd/${handles[index]}" "${kept[index]}"
  mount -o remount,bind,ro "${kept[index]}"
done
mount -o remount,bind,rw "$E2E_CACHE"
if [ ! -e "$resolver" ]; then # systemd keeps it in /run
  install -D -m 644 /dev/stdin "$resolver" <<<"$name_servers"
fi

# Mounted afresh, each hierarchy starts at this run's cgroup.
umount --recursive /sys/fs/cgroup
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controller in $E2E_CONTROLLERS; do
  mkdir "/sys/fs/cgroup/${controller#name=}"
  mount -t cgroup -o "${controller/name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
done

for name in $E2E_SYSCTLS; do
  install -D -m 644 "/proc/sys/$name" "/run/sysctl/$name"
  mount --bind "/run/sysctl/$name" "/proc/sys/$name"
done

# Not exec: this shell reaps the orphans, and its end is the end of every process here.
cd "$PWD"
"$@"
exit
