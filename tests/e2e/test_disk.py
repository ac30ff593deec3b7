"""Engines that fill the disk, which is a small one that only the node sees."""

import os

import pytest
from jobs import TRUSTING, add_app, app, await_failure, job, submit, task

# Each goes on after the disk is full, as a careless engine would.
HOGS = {
    "its files took": "while :; do head -c 1000000 /dev/zero >> big; sleep 0.01; done",
    "files, and the disk had room": "i=0; while :; do i=$((i + 1)); true > $i || sleep 1; done",
}


@pytest.mark.parametrize("controllers_mode", ["in-process"])
@pytest.mark.parametrize("said", HOGS)
def test_the_replica_that_fills_the_disk_is_ended_and_no_other(new_node, stage, said):
    node = new_node(config=TRUSTING)
    work = node.root / "var/work"
    work.mkdir(parents=True)
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    mount = 'mount -t tmpfs -o size=40m,nr_inodes=2000 none "$0" && exec "$@"'
    node.start(prefix=["unshare", *as_root, "--mount", "sh", "-c", mount, work])
    add_app(node, stage.app)
    add_app(node, app("hog", "sh", "-c", HOGS[said]))
    stage.hold()
    submit(node, job(task("wait", "alice"), job_id="modest"))
    stage.await_starts(1)

    submit(node, job(task("fill", "alice", app_image="hog")))

    await_failure([node], "alice", "disk_full")
    assert said in node.run("job", "show", "job-1").out
    stage.release()
    node.await_job("modest", "Succeeded")
