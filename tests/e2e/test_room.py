"""Capacity, starting at all parties or at none, the checks before that, and deadlines."""

import os
import re
from pathlib import Path

import pytest
from harness import wait_for
from jobs import (
    TRUSTING,
    add_app,
    app,
    await_clean,
    await_failure,
    await_state,
    await_wait,
    job,
    phases,
    submit,
    task,
)
from scenario import MEMBERS, only_in_process

ONE_PLACE = TRUSTING + "capacity: {pods: 1}\n"


def used(node, what="replicas"):
    return node.status()["capacity"][f"{what}_used"]


def fill(node, stage):
    """Takes one place until the job "filler" is released."""
    stage.hold("filler")
    submit(node, job(task("t", node.domain), job_id="filler"))
    wait_for(lambda: stage.started("filler"), "the filler to start")


@pytest.fixture
def small(new_parties):
    return new_parties("alice", "bob", config=ONE_PLACE)


@only_in_process
def test_capacity_is_detected_within_what_the_process_may_use(new_node):
    cpu = min(os.sched_getaffinity(0))
    node = new_node().start(prefix=["taskset", "-c", str(cpu)])
    capacity = node.json("status")["capacity"]
    total_kib = int(re.search(r"MemTotal: *(\d+)", Path("/proc/meminfo").read_text())[1])

    assert 0 < capacity["cpu_milli"] <= 1000
    assert 0 < capacity["memory_bytes"] <= total_kib * 1024
    assert 1 <= capacity["replicas"] <= 64


@only_in_process
def test_configured_cpu_and_memory_are_reserved_and_given_back(new_parties, stage):
    [alice] = new_parties("alice", config="capacity: {cpu: 1500m, memory: 1Gi, pods: 5}\n")
    capacity = alice.json("status")["capacity"]
    assert [capacity[key] for key in ("cpu_milli", "memory_bytes", "replicas")] == [1500, 2**30, 5]

    stage.hold()
    asks = {"big": {"cpu": "1", "memory": "768Mi"}, "cpu": {"cpu": "1"}, "ram": {"memory": "512Mi"}}
    for job_id, resources in asks.items():
        submit(alice, job(task("t", {"domain_id": "alice", "resources": resources}), job_id=job_id))
        stage.await_starts(1)
    wait_for(lambda: alice.log().count("waits for room at alice") == 2, "two jobs to queue")
    assert (used(alice, "cpu_milli"), used(alice, "memory_bytes")) == (1000, 768 * 2**20)

    stage.release()
    for job_id in asks:
        alice.await_job(job_id, "Succeeded")
    await_clean(alice)
    assert (used(alice, "cpu_milli"), used(alice, "memory_bytes")) == (0, 0)


@only_in_process
def test_a_request_that_can_never_fit_fails_before_anything_runs(new_parties, stage):
    config = TRUSTING + "capacity: {cpu: 2, memory: 1Gi, pods: 3}\n"
    nodes = new_parties("alice", "bob", config=config)
    asks = [{"resources": {"cpu": "2001m"}}, {"resources": {"memory": "2Gi"}}, {"replicas": 4}]
    for owner in nodes:
        for number, ask in enumerate(asks):
            big = task("big", {"domain_id": owner.domain} | ask, dependencies=["first"])
            request = job(task("first", "alice", "bob"), big, job_id=f"{owner.domain}-{number}")
            done = submit(nodes[0], request, "--wait", status=1)

            assert f"Failed at {owner.domain}, in task big" in done.err
            assert "(never_fits)" in done.err
            assert ("has cpu 2, memory 1Gi, replicas 3" in done.err) == (owner is nodes[0])
    assert "bob has cpu 2, memory 1Gi, replicas 3" in nodes[1].run("job", "show", "bob-0").out
    assert stage.starts() == []


@only_in_process
def test_a_failed_check_names_the_party_and_the_cause_before_anything_runs(pair, stage):
    alice, _ = pair
    checks = {
        "data_missing": ({"inputs": [{"table": "nothing"}]}, "there is no table nothing"),
        "column_missing": ({"inputs": [{"table": "members", "columns": ["x"]}]}, "diagnosis"),
        "output_exists": ({"outputs": [{"table": "members"}]}, "table members exists already"),
        "app_missing": ({"role": "judge"}, "no template for the role judge"),
    }
    for owner in pair:
        owner.add("members", MEMBERS)
        add_app(owner, app("checked", "true", role="player"))
        for cause, (fields, text) in checks.items():
            job_id = f"{owner.domain}-{cause.replace('_', '-')}"
            last = task("last", {"domain_id": owner.domain} | fields, app_image="checked")
            submit(alice, job(task("first", "alice", "bob"), last, job_id=job_id))
            if owner is not alice and "inputs" in fields:
                owner.await_job(job_id, "AwaitingApproval")
                owner.run("job", "approve", job_id)

            for view in await_failure({alice, owner}, owner.domain, cause, job_id):
                assert view["failure"]["task"] == "last"
            assert text in owner.run("job", "show", job_id).out
            assert owner is alice or text not in str(alice.job(job_id))
    assert stage.starts() == []


@pytest.mark.parametrize("full", [0, 1], ids=["initiator", "partner"])
def test_nothing_starts_at_the_free_party_while_the_other_is_full(small, stage, full):
    alice, _ = small
    name = small[full].domain
    fill(small[full], stage)
    submit(alice, job(task("t", "alice", "bob")))
    small[full].await_log(f"job=job-1 task=t: waits for room at {name}")

    for node in small:
        wait = await_wait(node, "room", name)
        assert (wait["task"], wait["until_ms"] - wait["since_ms"]) == ("t", 300_000)
    assert f"waits for room at {name} (task t), since" in alice.run("job", "show", "job-1").out
    assert stage.started() == []
    stage.release("filler")
    await_state(small, "Succeeded")
    await_clean(*small)


@only_in_process
def test_room_is_given_back_when_the_lease_ends_and_asked_for_again_after_a_pause(small, stage):
    alice, bob = small
    fill(bob, stage)
    for job_id, pause_s in (("job-1", 3600), ("job-2", 1)):
        times = {"resource_reserved_seconds": 1, "resource_reallocation_interval_seconds": pause_s}
        submit(alice, job(task("t", "alice", "bob", schedule_config=times), job_id=job_id))
        if job_id == "job-1":
            wait = await_wait(alice, "retry", "bob")
            assert wait["until_ms"] - wait["since_ms"] == 3_600_000
            wait_for(lambda: used(alice) == 0, "the reservation to be given back")

    wait_for(lambda: alice.log().count("job=job-2 task=t: reserved") >= 2, "a second round")
    assert len(stage.starts()) == 1
    stage.release("filler")
    await_state(small, "Succeeded", "job-2")
    assert phases(alice) == {"t": "pausing"}


@only_in_process
def test_a_task_that_finds_no_room_in_time_fails(small, stage):
    alice, bob = small
    fill(alice, stage)
    submit(alice, job(task("t", "alice", "bob", schedule_config={"task_timeout_seconds": 1})))

    await_failure(small, "alice", "no_room")
    stage.release("filler")
    await_clean(alice, bob)
    assert stage.started() == []


@only_in_process
def test_min_members_lets_a_task_do_without_a_party_that_is_full_or_fails(new_parties, stage):
    alice, bob, _ = nodes = new_parties("alice", "bob", "carol", config=ONE_PLACE)
    most = task("t", "alice", "bob", "carol", schedule_config={"min_members": 2})
    fill(bob, stage)
    submit(alice, job(most))
    await_state(nodes, "Succeeded")
    stage.release("filler")
    await_clean(*nodes)
    assert sorted(stage.started()) == ["alice.t.0", "carol.t.0"]

    stage.fail("bob")
    stage.hold("carol")
    submit(alice, job(most, job_id="job-2"))
    wait_for(lambda: alice.job("job-2")["tasks"][0].get("dropped"), "bob to be left out")
    stage.release("carol")
    await_state(nodes, "Succeeded", "job-2")
    assert "without bob" in alice.run("job", "show", "job-2").out

    stage.fail("carol")
    assert "(engine_failed)" in submit(alice, job(most, job_id="job-3"), "--wait", status=1).err
    await_clean(*nodes)


@only_in_process
def test_min_replicas_is_enough_to_start_and_to_succeed(new_parties, stage):
    alice, _ = nodes = new_parties("alice", "bob", config=TRUSTING + "capacity: {pods: 3}\n")
    some = task("t", {"domain_id": "bob", "replicas": 5, "min_replicas": 2})
    stage.hold()
    submit(alice, job(some))
    stage.await_starts(3)
    assert used(nodes[1]) == 3
    stage.fail("bob.t.0")
    stage.release()
    await_state(nodes, "Succeeded")

    for index in (1, 2, 3):
        stage.fail(f"bob.t.{index}")
    submit(alice, job(some, job_id="job-2"))
    await_failure(nodes, "bob", "engine_failed", "job-2")
    await_clean(*nodes)


@only_in_process
def test_a_task_and_a_job_each_end_at_their_deadline(pair, stage):
    alice, _ = pair
    stage.hold()
    submit(alice, job(task("t", "bob", schedule_config={"run_timeout_seconds": 1})))
    submit(alice, job(task("t", "bob"), job_id="job-2", run_timeout_seconds=1))
    submit(alice, job(task("t", "bob"), job_id="job-3", run_timeout_seconds=3600))

    for job_id in ("job-1", "job-2"):
        await_failure(pair, "bob", "run_timeout", job_id)
    wait = await_wait(alice, "run", "bob", "job-3")
    assert wait["until_ms"] - wait["since_ms"] == 3_600_000
    stage.release()
    await_state(pair, "Succeeded", "job-3")
    await_clean(*pair)


def test_two_initiators_that_compete_for_two_full_nodes_need_no_timeout(new_parties, stage):
    nodes = new_parties("alice", "bob", config=ONE_PLACE)
    never = {"resource_reserved_seconds": 3600, "task_timeout_seconds": 3600}
    stage.hold("filler")
    for node in nodes:
        submit(node, job(task("filler", node.domain), job_id=f"{node.domain}-filler"))
    stage.await_starts(2)
    ids = []
    for number in range(3):
        for node, other in (nodes, nodes[::-1]):
            ids.append(f"{node.domain}-{number}")
            mine_first = task("t", node.domain, other.domain, schedule_config=never)
            submit(node, job(mine_first, job_id=ids[-1]))
    for job_id in ids:
        await_state(nodes, "Running", job_id)
    stage.release("filler")

    for job_id in ids:
        await_state(nodes, "Succeeded", job_id)
    order = [start[0] for start in stage.starts()[2:]]
    assert order[::2] == order[1::2]  # one job at a time, at both
    await_clean(*nodes)
