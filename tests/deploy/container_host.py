"""
A machine for containers, made of namespaces: it has no way out, and nothing in it outlives it. Its
`docker` is podman with runc, under a seccomp profile that denies what Docker's does.
"""

import errno
import json
import os
import subprocess
from pathlib import Path

from contained import DENIED, NAMESPACE_FLAGS
from harness import PATIENCE_S
from manual import shell

# Names that no container has are asked of an address of its own, where nothing listens.
SET_UP = """
busybox ip link set lo up
busybox ip address add 192.0.2.53/32 dev lo
echo nameserver 192.0.2.53 >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
for folder in /run /dev/shm /var/cache; do mount -t tmpfs tmpfs $folder; done
mkdir -p /var/lib/containers
mount -t tmpfs tmpfs /var/lib/containers
mknod -m 666 /run/tun c 10 200
mount --bind /run/tun /dev/net/tun
podman system service --time 0 "$DOCKER_HOST" >service.log 2>&1 &
until [ -S "${DOCKER_HOST#unix://}" ]; do kill -0 $!; sleep 0.02; done
echo up
read -r || true
"""
CONTAINERS_CONF = """
[containers]
seccomp_profile = "{folder}/seccomp.json"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
http_proxy = false
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
pull_policy = "never"
[network]
network_backend = "netavark"
network_config_dir = "{folder}/networks"
"""
STORAGE_CONF = """
[storage]
driver = "overlay"
graphroot = "{folder}/storage"
runroot = "/run/containers/storage"
"""
DOCKER = """#!/bin/sh
command=$1
shift
case $command in
compose) exec docker-compose "$@" ;;
# Docker adds no account for a user, and no /tmp to a read-only container.
run) exec podman run --passwd=false --read-only-tmpfs=false "$@" ;;
*) exec podman "$command" "$@" ;;
esac
"""


def profile_like_dockers():
    """Podman's own list of allowed calls, less those that make namespaces and mounts."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in [*DENIED, "clone", "clone3"]]
    no_namespace = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": sum(NAMESPACE_FLAGS)}
    profile["syscalls"] += [
        {"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespace]},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
    ]
    return profile | {"defaultErrnoRet": errno.EPERM, "defaultErrno": "EPERM"}


class ContainerHost:
    def __init__(self, folder):
        (folder / "seccomp.json").write_text(json.dumps(profile_like_dockers()))
        (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder=folder))
        (folder / "storage.conf").write_text(STORAGE_CONF.format(folder=folder))
        (folder / "docker").write_text(DOCKER)
        (folder / "docker").chmod(0o755)
        self.cwd = folder
        self.env = {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "HOME": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "DOCKER_HOST": "unix:///run/podman.sock",
            "no_proxy": "*",
        }
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self.process = subprocess.Popen(
            [*apart, "bash", "-e", "-c", SET_UP],
            cwd=folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout.readline() == b"up\n"

    def close(self):
        self.process.communicate(timeout=PATIENCE_S)

    def shell(self, script, env=None, **how):
        """The stdout of a script that runs on this machine, in the folder `cwd`."""
        pid = self.process.pid
        enter = ["nsenter", f"--target={pid}", "--net", "--mount", f"--wdns={self.cwd}"]
        enter += [f"--pid=/proc/{pid}/ns/pid_for_children"]
        return shell(script, cwd=self.cwd, env=self.env | (env or {}), prefix=enter, **how)

    def failure(self, command, status=1):
        """All that a command prints, which must fail."""
        return self.shell(f"code=0; {command} 2>&1 || code=$?; [ $code = {status} ]")

    def json(self, command):
        return json.loads(self.shell(command))

    def pin_bridge(self, network):
        """
        Podman's bridge takes the lowest hardware address among its ports, unless one was set. When
        that changes, the other containers lose their name server until their ARP entry expires.
        """
        [bridge] = (n["network_interface"] for n in self.json(f"docker network inspect {network}"))
        address = self.shell(f"busybox ip link show {bridge}").partition("link/ether")[2].split()[0]
        self.shell(f"busybox ip link set {bridge} address {address}")

    def clear(self):
        """Removes all but the images."""
        self.shell("docker rm -af -t 0; docker volume prune -f; docker network prune -f")
