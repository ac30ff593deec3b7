"""The controllers child, and every process's place in the order of OOM scores."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    CONTROLLERS,
    SOTTO,
    children_of,
    command_line,
    csv_rows,
    descendants_of,
    faults,
    is_alive,
    process_state,
    wait_for,
)
from scenario import CUSTOMERS, EXPECTED, MEMBERS, begin_long_job, only_with_child, psi

CAP_SYS_RESOURCE = 24


def restart_delays(node):
    return [int(ms) for ms in re.findall(r"restarting in (\d+) ms", node.log())]


def age_s(pid):
    started = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return float(Path("/proc/uptime").read_text().split()[0]) - started / os.sysconf("SC_CLK_TCK")


@only_with_child
def test_the_child_has_the_nodes_arguments_and_its_own_group(alice):
    child = alice.controllers_pid()

    (warden,) = set(children_of(alice.process.pid)) - {child}
    assert command_line(warden)[-1] == "warden"
    assert command_line(child) == [*alice.argv, "--controllers"]
    assert os.getpgid(child) == child
    held = [str(fd.readlink()) for fd in Path(f"/proc/{child}/fd").iterdir()]
    assert not [name for name in held if str(alice.root) in name]


@only_with_child
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_child_that_ran_well_is_restarted_at_once(alice, number):
    child = alice.controllers_pid()
    wait_for(lambda: age_s(child) > 1.2, "the run to count as healthy")
    os.kill(child, number)

    assert alice.await_new_controllers(child)["controllers"]["restarts"] == 1
    assert wait_for(lambda: restart_delays(alice), "the log") == [0]
    assert "sotto_controllers_restarts_total 1" in alice.get("metrics", "/metrics")[1]


@only_with_child
def test_a_crash_loop_slows_down_shows_in_readyz_and_ends(new_node, tmp_path):
    switch = tmp_path / "broken"
    node = new_node(env=faults(child_fails=switch)).start()
    child = node.controllers_pid()
    switch.touch()
    os.kill(child, signal.SIGKILL)
    wait_for(lambda: len(restart_delays(node)) >= 6, "six crashes")

    delays = restart_delays(node)[1:6]
    assert all(later > earlier > 0 for earlier, later in zip(delays, delays[1:], strict=False))
    code, text = node.get("probes", "/readyz")
    assert (code, re.findall(r"not ready: (\w+) is down", text)) == (503, CONTROLLERS)
    assert node.get("probes", "/healthz")[0] == 200
    assert "the shim has broken this child" in node.log()
    switch.unlink()
    node.await_new_controllers(child)


@only_with_child
def test_a_frozen_child_is_replaced_and_holds_nothing_up(alice, bob, granted):
    child = alice.controllers_pid()
    os.kill(child, signal.SIGSTOP)
    alice.add("another", CUSTOMERS)
    command = alice.begin(*psi())

    alice.await_new_controllers(child, patience_s=10)
    assert not is_alive(child)
    assert csv_rows(alice.finish(command).stdout) == EXPECTED


@only_with_child
def test_a_first_child_that_fails_stops_the_node_with_its_reason(new_node, tmp_path):
    node = new_node(env=faults(child_fails=tmp_path))

    assert node.launch().await_exit() == 1
    assert node.stderr.read_text() == (
        "sotto: controllers exited with status 3: the shim has broken this child\n"
    )
    assert "destroyed gateway" in node.log()


@only_with_child
def test_a_child_that_outstays_its_grace_is_killed(new_node):
    node = new_node(env=faults(child_lingers=1)).start()
    child = node.controllers_pid()

    assert node.stop() == 0
    assert process_state(child) is None
    assert "destroyed scheduler" in node.log()
    assert "passed its deadline" not in node.log()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_outlives_the_node(alice, bob, granted, controllers_mode, number):
    begin_long_job(alice, bob)
    children = children_of(alice.process.pid)
    assert len(children) == (2 if controllers_mode == "subprocess" else 1)
    for child in children:
        os.kill(child, signal.SIGSTOP)  # so that none can leave of its own accord

    assert alice.stop(number) == (0 if number == signal.SIGTERM else -signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, children)), "the children to die")


def test_as_pid_1_it_reaps_orphans_and_stops_on_sigterm(new_node, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    leave_an_orphan = ["sh", "-c", '(cat "$0" &); exec "$@"', gate]
    namespace = ["unshare", *as_root, "--pid", "--fork", "--kill-child", "--mount-proc"]
    node = new_node().start(prefix=[*namespace, *leave_an_orphan])
    [init] = children_of(node.process.pid)
    [orphan] = [pid for pid in children_of(init) if command_line(pid)[0] == "cat"]

    assert node.status()["pid"] == 1
    gate.write_text("")
    wait_for(lambda: process_state(orphan) is None, "the orphan to be reaped")
    os.kill(init, signal.SIGTERM)
    assert node.await_exit() == 0


@only_with_child
def test_replacing_the_executable_or_the_config_breaks_no_restart(new_node, bob, tmp_path):
    executable = Path(shutil.copy(SOTTO, tmp_path))
    alice = new_node(config="logLevel: info\n").start(executable=executable)
    executable.unlink()
    executable.write_text("#!/bin/sh\nexit 1\n")
    executable.chmod(0o755)
    (alice.root / "etc/sotto.yaml").write_text("nonsense: [")
    child = alice.controllers_pid()
    os.kill(child, signal.SIGKILL)

    assert alice.await_new_controllers(child)["controllers"]["restarts"] == 1
    bob.run("peer", "join", alice.invite("bob"))
    alice.add("customers", CUSTOMERS)
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    assert csv_rows(alice.run(*psi()).stdout) == EXPECTED


def pids_in_oom_order(node, bob):
    bob.run("peer", "join", node.invite("bob"))
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    begin_long_job(node, bob)
    return node.process.pid, node.controllers_pid(), node.engines()[0]


@only_with_child
def test_oom_scores_keep_their_order(alice, bob):
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    ours = int(Path("/proc/self/oom_score_adj").read_text())
    pids = pids_in_oom_order(alice, bob)
    scores = [int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in pids]

    assert scores[0] < scores[1] < scores[2]
    if int(capabilities, 16) >> CAP_SYS_RESOURCE & 1:
        assert scores == [min(ours, -900), -700, 500]
    else:
        assert scores[0] == ours
    assert int(Path("/proc/self/oom_score_adj").read_text()) == ours


@only_with_child
def test_oom_scores_go_down_where_that_is_allowed(new_node, bob, tmp_path):
    node = new_node(env=faults(oom_folder=tmp_path)).start()
    main, child, engine = pids_in_oom_order(node, bob)
    # An engine inherits its score.
    (keeper,) = [pid for pid in descendants_of(main) if engine in children_of(pid)]

    scores = [int((tmp_path / str(pid)).read_text()) for pid in (main, child, keeper)]
    assert scores == [-900, -700, 500]
