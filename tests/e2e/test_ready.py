"""`sotto ready`, which is the container's health check."""

import shutil

from scenario import only_in_process

pytestmark = only_in_process


def test_it_waits_for_a_node_that_has_yet_to_start(new_node):
    alice = new_node()
    assert "no node is running" in alice.run("ready", status=1).err
    assert "no node is running" in alice.run("ready", "--timeout=1s", status=1).err
    assert "--timeout" in alice.run("ready", "--timeout=soon", status=2).err

    waiting = alice.begin("ready", "--timeout=90s")
    alice.launch()
    assert alice.finish(waiting).stdout == b"alice is ready.\n"


def test_it_names_the_module_that_is_not_running(alice):
    shutil.rmtree(alice.root / "var/storage/data")
    done = alice.run("ready", status=1)
    assert "alice is not ready: datamesh is unready: " in done.err and not done.out

    (alice.root / "var/storage/data").mkdir()
    alice.run("ready", "--timeout=90s")
