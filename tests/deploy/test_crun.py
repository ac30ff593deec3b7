"""What holds for a pod under runc holds under crun."""

import os
import shutil

import pytest
from harness import SOTTO
from manual import shell

SUITE = SOTTO.parent / "tests/supervisor_sandbox_oci_runtime_test"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a cgroup hierarchy")
def test_the_runtimes_own_tests_pass(tmp_path):
    """crun refuses cgroups in hybrid mode, so the suite is shown version 2 alone."""
    (tmp_path / "crun").symlink_to(shutil.which("crun"))
    script = f"mount -t cgroup2 cgroup2 /sys/fs/cgroup; PATH={tmp_path} {SUITE} 2>&1"

    said = shell(script, cwd=tmp_path, prefix=["unshare", "--mount"])

    assert "OK ] the_filter_is_in_force" in said and "SKIPPED" not in said, said
