"""Situations that users of similar products met in the life of a job, one test each."""

import json
import os
import signal

import pytest
from harness import csv_rows, is_alive, wait_for
from jobs import (
    TRUSTING,
    add_app,
    app,
    await_clean,
    await_failure,
    await_state,
    await_wait,
    job,
    submit,
    task,
)
from scenario import MEMBERS

BOTH = task("t", "alice", "bob")


def test_the_link_looks_healthy_but_the_job_never_reaches_the_partner(pair, stage, tmp_path):
    alice, bob = pair
    requests = [job(BOTH), job(BOTH, job_id="hasty", delivery_timeout_seconds=1)]
    assert alice.link("bob")["state"] == "up"
    bob.process.send_signal(signal.SIGSTOP)  # its sockets stay open
    try:
        commands = []
        for request in requests:
            path = tmp_path / request["job_id"]
            path.write_text(json.dumps(request))
            commands.append(alice.begin("job", "submit", path))
        for command in commands:
            alice.finish(command)

        await_wait(alice, "delivery", "bob")
        assert "has not reached bob yet" in alice.run("job", "show", "job-1").out
        await_failure([alice], "bob", "undelivered", "hasty")
    finally:
        bob.stop(signal.SIGKILL)  # what was sent so far is lost with it
    bob.start_again()

    await_state(pair, "Succeeded")
    await_failure(pair, "bob", "undelivered", "hasty")
    assert stage.started("hasty") == []


def test_one_party_lacks_the_engine(pair, stage):
    alice, bob = pair
    bob.run("app", "rm", "puppet")
    done = submit(alice, job(BOTH), "--wait", status=1)

    assert "Failed at bob, in task t: it does not have the app" in done.err
    assert "puppet" in done.err
    await_failure(pair, "bob", "app_missing")
    assert stage.starts() == []


def test_only_the_partners_task_fails(pair):
    alice, bob = pair
    add_app(alice, app("fit", "true"))
    add_app(bob, app("fit", "sh", "-c", "echo row 7: patient Smith >&2; exit 42"))
    tasks = [task("load", "alice", "bob"), task("train", "alice", "bob", app_image="fit")]
    done = submit(alice, job(*tasks), "--wait", status=1)

    assert "Failed at bob, in task train: its engine failed" in done.err
    await_failure(pair, "bob", "engine_failed")
    assert "patient Smith" in bob.run("job", "logs", "job-1").out
    assert "exited with status 42" in bob.run("job", "show", "job-1").out
    alice.stop()
    kept = b"".join(path.read_bytes() for path in alice.root.rglob("*") if path.is_file())
    for private in (b"Smith", b"status 42"):
        assert private not in kept + done.stderr


@pytest.mark.parametrize("cut_off", [False, True], ids=["linked", "cut off"])
def test_one_partys_engine_is_killed(new_parties, join_by_relay, stage, cut_off):
    alice, bob = nodes = new_parties("alice", "bob", pair=False)
    relay = join_by_relay(alice, bob)
    stage.hold()
    submit(alice, job(BOTH, link_timeout_seconds=3600))
    pids = {name: pid for _, _, name, pid in stage.await_starts(2)}
    relay.block(cut_off)
    os.kill(pids["alice.t.0"], signal.SIGKILL)

    await_failure([alice], "alice", "engine_failed")
    if cut_off:
        assert is_alive(pids["bob.t.0"])
        relay.block(False)
    await_failure(nodes, "alice", "engine_failed")
    await_clean(*nodes)


def test_the_node_is_killed_with_one_job_running_and_one_queued(new_parties, stage):
    alice, _ = nodes = new_parties("alice", "bob", config=TRUSTING + "capacity: {pods: 1}\n")
    stage.hold("job-1")
    submit(alice, job(BOTH))
    stage.await_starts(2)
    submit(alice, job(BOTH, job_id="job-2"))
    await_wait(alice, "room", "alice", "job-2")
    alice.stop(signal.SIGKILL)
    alice.start_again()

    await_failure(nodes, "alice", "node_restarted")
    await_state(nodes, "Succeeded", "job-2")
    assert len(stage.starts()) == 4
    await_clean(*nodes)


def test_the_result_and_the_log_are_asked_for_after_a_restart(pair):
    script = 'echo counted; printf "n\\n$KUSCIA_DOMAIN_ID\\n" > "$SOTTO_OUTPUTS/result"'
    for node in pair:
        add_app(node, app("count", "sh", "-c", script))
    parties = [{"domain_id": node.domain, "outputs": [{"table": "result"}]} for node in pair]
    submit(pair[0], job(task("t", *parties, app_image="count")), "--wait")
    await_state(pair, "Succeeded")

    for node, number in zip(pair, (signal.SIGKILL, signal.SIGTERM), strict=True):
        before = node.run("job", "show", "job-1").out
        node.stop(number)
        node.start_again()
        assert node.run("job", "show", "job-1").out == before
        assert node.run("job", "logs", "job-1").out == "counted\n"
        assert csv_rows(node.run("data", "get", "result").stdout) == [["n"], [node.domain]]


def test_the_partner_submits_an_app_that_the_owner_never_allowed_on_a_shared_table(pair, stage):
    alice, bob = pair
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    submit(alice, job(task("t", "alice", {"domain_id": "bob", "inputs": [{"table": "members"}]})))

    await_state(pair, "AwaitingApproval")
    wait_for(lambda: "job=job-1 peer=alice: no grant covers it" in bob.log(), "the warning")
    assert stage.starts() == []
    assert bob.json("data", "grants")[0]["uses"] == 0
