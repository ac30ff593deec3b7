#!/bin/sh
# PID 1 of a virtual machine that has only cgroup v2: runs /script, and powers off.
set -eu
export PATH=/usr/bin:/busybox/bin

# A sandbox cannot pivot away from the root that the kernel unpacked.
if [ ! -e /moved ]; then
    mkdir /new
    mount -t tmpfs -o mode=755 tmpfs /new
    for entry in /*; do
        [ "$entry" = /new ] || cp -a "$entry" /new
    done
    touch /new/moved
    exec switch_root /new /init
fi

mkdir -p /dev /proc /sys
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
ip link set lo up

status=0
sh -e /script || status=$?
echo "The script ended with $status."
poweroff -f
