#!/bin/sh
# Makes the Debian root in $1 into the guest.
set -eu
cd "$(dirname "$0")"
root=$1
units=$root/etc/systemd/system

install -D -m 644 agent.sh "$root/usr/local/lib/agent.sh"
install -D -m 644 containerd.toml "$root/etc/containerd/config.toml"
install -D -m 600 -t "$root/etc/kubernetes" kubelet.conf kubelet.yaml
install -m 644 -t "$units" agent.service kubelet.service
mkdir -p "$root/etc/kubernetes/manifests" "$root/var/log/journal"
ln -s ../agent.service /lib/systemd/system/systemd-networkd.service "$units/multi-user.target.wants"

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo '/dev/vdb /mnt ext4 ro' >"$root/etc/fstab"
printf '[Match]\nType=ether\nKind=!*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' \
  >"$root/etc/systemd/network/qemu.network"

# On a busy host, an emulated guest can take longer to find its devices than systemd waits.
mkdir -p "$root/etc/systemd/system.conf.d"
printf '[Manager]\nDefaultDeviceTimeoutSec=10min\nDefaultTimeoutStartSec=10min\n' \
  >"$root/etc/systemd/system.conf.d/slow.conf"
rm -r "$units/timers.target.wants" "$units/getty.target.wants"
for unit in ldconfig e2scrub_reap serial-getty@ systemd-journal-catalog-update; do
  ln -s /dev/null "$units/$unit.service"
done
