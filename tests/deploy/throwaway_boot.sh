#!/bin/sh
# throwaway_boot.sh SCRATCH [FOLDER...]: as PID 1 of new namespaces, boots systemd on a copy of
# this machine's root whose changes are in memory. Each FOLDER is the real one.
set -eu
scratch=$1 root=$1/root
shift

mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch/changes" "$scratch/work" "$scratch/dpkg" "$root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/changes,workdir=$scratch/work" "$root"

# The node's root must not be on overlayfs, so of /var/lib only dpkg's folder is.
mount --bind "$root/var/lib/dpkg" "$scratch/dpkg"
for folder in dev run tmp sys var/lib var/log; do
    mount -t tmpfs -o mode=755 tmpfs "$root/$folder"
done
chmod 1777 "$root/tmp"
cd "$root"
mkdir -p var/lib/dpkg var/lib/apt/lists/partial var/log/apt dev/net dev/shm dev/pts
mount --move "$scratch/dpkg" var/lib/dpkg
for device in null zero full random urandom tty net/tun; do
    cp -a "/dev/$device" "dev/$device"
    chmod 666 "dev/$device"
done
ln -s /proc/self/fd dev/fd
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t proc proc proc
# At its start, systemd would raise limits of the whole machine. The caller uncovers these later.
mount --bind -o ro proc/sys proc/sys

# None of this machine's own services, mounts or policies.
rm -rf etc/systemd/system/* usr/lib/systemd/system/*.wants usr/lib/systemd/system-generators \
    etc/fstab usr/sbin/policy-rc.d etc/apt/apt.conf.d/*
printf '[Unit]\nWants=systemd-journald.service\n' >etc/systemd/system/throwaway.target
ln -s /dev/null etc/systemd/system/systemd-journald-audit.socket

for folder in "$@"; do
    mount --mkdir --bind "$folder" "$root$folder"
done
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec env -i container=test /usr/bin/setpriv \
    --bounding-set=-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-audit_control,-audit_read \
    /lib/systemd/systemd --unit=throwaway.target
