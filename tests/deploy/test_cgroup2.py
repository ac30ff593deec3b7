"""
Limits under cgroup v2, whichever version this machine has: on Debian's kernel, in an emulated
machine that has no network.
"""

import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import SOTTO
from images import install_busybox
from jobs import app, job, task
from manual import TOP, shell

KERNEL = max(TOP.glob("build-tools/kernel/boot/vmlinuz-*"), default=None)
BUDGET_TEST = SOTTO.parent / "tests/supervisor_sandbox_budget_test"
QEMU = "qemu-system-x86_64 -accel tcg -cpu max -m 768 -nodefaults -display none -no-reboot"

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the guest runs our x86-64 programs"),
    pytest.mark.skipif(not KERNEL, reason="`scripts/test deploy` unpacks the guest's kernel"),
]

# As systemd's Delegate=yes does: the command has a group to itself.
ALONE = """
mkdir /sys/fs/cgroup/own
alone() { sh -c 'echo $$ >/sys/fs/cgroup/own/cgroup.procs && exec "$@"' sh "$@"; }
"""


@pytest.fixture
def root(tmp_path):
    """The guest's files: those of the container image, and a shell."""
    subprocess.run([TOP / "scripts/image-files", SOTTO, tmp_path / "files"], check=True)
    root = tmp_path / "files/system"
    (root / "busybox").mkdir()
    install_busybox(root / "busybox")
    shutil.copy(root / "busybox/bin/busybox", root / "usr/bin/sh")
    shutil.copy(Path(__file__).with_name("guest_init.sh"), root / "init")
    return root


def boot(root, script):
    """What a script prints there, which must succeed."""
    (root / "script").write_text(ALONE + script)
    said = shell(
        f"""
        find . | busybox cpio -o -H newc -R 0:0 >../initrd
        {QEMU} -serial stdio -kernel {KERNEL} -initrd ../initrd \
            -append 'console=ttyS0 loglevel=1 panic=-1'
        """,
        cwd=root,
        patience_s=300,
    )
    assert "The script ended with 0." in said, said
    return said


def test_the_budgets_own_tests_pass_with_none_skipped(root):
    shutil.copy(BUDGET_TEST, root / "budget_test")
    needed = subprocess.check_output(["ldd", BUDGET_TEST], text=True)
    for library in re.findall(r"=> /(\S+)", needed):
        shutil.copy(f"/{library}", root / library)

    said = boot(root, "alone /budget_test")

    assert "OK ] a_cgroup_limits_memory" in said and "SKIPPED" not in said, said


def test_a_node_reports_an_engine_past_its_memory_limit_and_goes_on(root):
    for name, script in ("hog", "tail /dev/zero"), ("modest", "echo modest and well"):
        engine = app(name, "sh", "-c", script)
        engine["deploy_templates"][0]["containers"][0]["resources"] = {"limits": {"memory": "64Mi"}}
        request = job(task(name, "alice", app_image=name), job_id=name)
        (root / f"{name}.app").write_text(json.dumps(engine))
        (root / f"{name}.job").write_text(json.dumps(request))

    said = boot(
        root,
        """
        export SOTTO_ROOT=/alice
        alone sotto start --mode autonomy --domain alice >/log 2>&1 &
        sotto ready --timeout 90s
        sotto status --json
        for name in hog modest; do
            sotto app add /$name.app
            sotto job submit /$name.job --wait || sotto job show $name --json
        done
        sotto job logs modest
        """,
    )

    assert re.search(r'"level": ?"namespaces"', said) and re.search(r'"limits": ?"cgroup2"', said)
    assert "out_of_memory" in said and "the limit is 64Mi, and the peak was 64Mi" in said, said
    assert "modest and well" in said, said
