"""A host to install on: a real systemd, in namespaces and a cgroup of its own, on an overlay."""

import contextlib
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE_S, SOTTO, children_of, wait_for
from manual import TOP, blocks, shell

BUILD = SOTTO.parent
NAMESPACES = ["--pid", "--mount", "--net", "--cgroup", "--uts", "--ipc"]
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@functools.cache
def package():
    """The name and the bytes of the .deb."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build").symlink_to(BUILD)
        shell(blocks("The Debian package")[0], cwd=folder)
        [made] = Path(folder).glob("*.deb")
        return made.name, made.read_bytes()


class Host:
    def __init__(self, init):
        self.enter = ["nsenter", f"--target={init}", *NAMESPACES]
        self.root = Path(f"/proc/{init}/root")

    def run(self, script, user="root", status=0, stdin=b""):
        """What a script prints, on both streams. It starts in /tmp, and stops at a failure."""
        words = [] if user == "root" else ["runuser", "-u", user, "--"]
        done = subprocess.run(
            [*self.enter, *words, "bash", "-e", "-o", "pipefail", "-c", f"cd /tmp\n{script}"],
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8"},
            timeout=PATIENCE_S,
        )
        said = done.stdout.decode()
        assert status is None or done.returncode == status, said + self.journal()
        return said

    def journal(self):
        return self.run("journalctl --sync; journalctl --no-pager -n 60", status=None)

    def unit(self, name):
        return self.run(f"systemctl show --value -p {name} sotto").strip()

    def hide_checkout(self):
        self.run(f"mount -t tmpfs tmpfs {BUILD}; mount -t tmpfs tmpfs {TOP}")

    def receive_package(self):
        name, content = package()
        self.run(f"cat > {name}", stdin=content)


@contextlib.contextmanager
def own_cgroup():
    """A new group below ours, in the unified hierarchy."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if not top or not os.access(top, os.W_OK):
        pytest.skip("systemd needs a writable cgroup v2 hierarchy")
    ours = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    group = Path(tempfile.mkdtemp(prefix="throwaway-", dir=top + ours))
    group.chmod(0o755)
    try:
        yield group
    finally:
        wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text(), "its end")
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()


@contextlib.contextmanager
def booted(with_checkout=False):
    if os.geteuid() != 0:
        pytest.skip("only root can boot a systemd that has several users")
    with own_cgroup() as group, tempfile.TemporaryDirectory() as scratch:
        join = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
        boot = [Path(__file__).with_name("throwaway_boot.sh"), scratch, TOP, BUILD]
        words = [*join, "unshare", *NAMESPACES, "--kill-child", *boot]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL) as unshare:

            def listening():
                assert unshare.poll() is None
                for host in map(Host, children_of(unshare.pid)):
                    root_is_new = (host.root / "etc/systemd/system/throwaway.target").exists()
                    if root_is_new and (host.root / "run/systemd/private").exists():
                        return host
                return None

            try:
                host = wait_for(listening, "systemd")
                host.run("systemctl start throwaway.target && umount --lazy /proc/sys")
                if not with_checkout:
                    host.hide_checkout()
                yield host
            finally:
                unshare.kill()
