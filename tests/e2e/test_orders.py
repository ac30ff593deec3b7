"""What each party's owner can decide about a job, or ask of it."""

import pytest
from harness import wait_for
from jobs import add_app, await_clean, await_failure, await_state, await_wait, job, submit, task
from scenario import MEMBERS, await_idle, only_in_process

BOTH = task("t", "alice", "bob")
READING = task("t", "alice", {"domain_id": "bob", "inputs": [{"table": "members"}]})
TWO_STEPS = [task("first", "alice", "bob"), task("second", "alice", "bob", dependencies=["first"])]

by_either = pytest.mark.parametrize("who", [0, 1], ids=["initiator", "partner"])


@pytest.fixture
def wary(new_parties):
    """alice and bob, who each approve every job of the other."""
    return new_parties("alice", "bob", config=None)


def logs_of(node):
    return [path for path in (node.root / "var/logs").rglob("*") if "job-1" in str(path.name)]


def await_gone(node):
    wait_for(lambda: not node.job("job-1") and not logs_of(node), f"no trace at {node.domain}")


@only_in_process
def test_nothing_runs_until_every_partner_has_approved(new_parties, stage):
    alice, bob, carol = nodes = new_parties("alice", "bob", "carol", config=None)
    tasks = [task("own", "alice"), task("all", "alice", "bob", "carol")]
    for job_id in ("job-1", "job-2"):
        submit(alice, job(*tasks, job_id=job_id))
        await_state(nodes, "AwaitingApproval", job_id)
        await_wait(alice, "approval", "bob", job_id)
        await_wait(alice, "approval", "carol", job_id)
        assert bob.run("job", "approve", job_id).out == f"Approved job {job_id}.\n"
        wait_for(lambda j=job_id: len(alice.job(j)["waits"]) == 1, "bob's approval to arrive")
    assert stage.starts() == []

    carol.run("job", "reject", "job-2", "--reason", "not in our contract")
    await_failure(nodes, "carol", None, "job-2", "ApprovalReject")
    assert "not in our contract" in alice.run("job", "show", "job-2").out
    carol.run("job", "approve", "job-1")
    await_state(nodes, "Succeeded")
    assert stage.started("job-2") == []


@by_either
@pytest.mark.parametrize(
    ("verb", "state", "cause"),
    [("stop", "Failed", "stopped"), ("suspend", "Suspended", "suspended")],
)
def test_a_halted_job_restarts_from_its_unfinished_tasks(pair, stage, who, verb, state, cause):
    asker, other = pair[who], pair[1 - who]
    stage.hold("second")
    submit(pair[0], job(*TWO_STEPS))
    stage.await_starts(4)
    assert "only a Failed or Suspended job" in asker.run("job", "restart", "job-1", status=1).err

    done = asker.run("job", verb, "job-1", "--reason=month end", "--timeout=1m")
    assert done.out == f"Job job-1 is {state}.\n"
    await_failure(pair, asker.domain, cause, state=state)
    assert "month end" in other.run("job", "show", "job-1").out
    for node in pair:
        wait_for(lambda n=node: n.status()["capacity"]["replicas_used"] == 0, "the room")

    done = asker.run("job", "restart", "job-1", "--timeout=1m")
    assert done.out == "Restarted job job-1 as attempt 2; `sotto job watch job-1` follows it.\n"
    stage.release("second")
    await_state(pair, "Succeeded", attempt=2)
    assert sorted(stage.started(attempt=2)) == ["alice.second.0", "bob.second.0"]
    await_clean(*pair)
    logs = other.run("job", "logs", "job-1").out
    assert f"{other.domain}.first.0, attempt 1" in logs
    assert f"{other.domain}.second.0, attempt 2" in logs


@only_in_process
@by_either
def test_cancel_ends_a_running_a_suspended_and_a_failed_job_for_good(pair, stage, who):
    asker = pair[who]
    stage.hold()
    for job_id in ("running", "suspended", "failed"):
        submit(pair[0], job(BOTH, job_id=job_id))
    stage.await_starts(6)
    pair[0].run("job", "suspend", "suspended")
    pair[0].run("job", "stop", "failed")
    await_state(pair, "Failed", "failed")

    for job_id in ("running", "suspended", "failed"):
        done = asker.run("job", "cancel", job_id, "--timeout=1m")
        assert done.out == f"Job {job_id} is Cancelled.\n"
        for node in pair:
            wait_for(lambda n=node, j=job_id: n.job(j)["state"] == "Cancelled", "the cancellation")
    await_clean(*pair)


@only_in_process
def test_a_final_state_never_changes(wary, stage):
    alice, bob = wary
    ends = {"Succeeded": "approve", "ApprovalReject": "reject", "Cancelled": "cancel"}
    for state, verb in ends.items():
        job_id = state.lower()
        submit(alice, job(BOTH, job_id=job_id))
        await_state(wary, "AwaitingApproval", job_id)
        bob.run("job", verb, job_id)
        await_state(wary, state, job_id)
        await_idle(*wary)
        before = [node.job(job_id) for node in wary]

        for node in wary:
            for verb in ("stop", "cancel"):
                assert f"had already ended: {state}" in node.run("job", verb, job_id).out
            for verb in ("suspend", "restart", "approve", "reject"):
                node.run("job", verb, job_id, status=1)
        assert [node.job(job_id) for node in wary] == before
    assert len(stage.starts()) == 2


@only_in_process
@by_either
def test_stop_and_restart_do_not_get_round_approval(wary, stage, who):
    alice, bob = wary
    submit(alice, job(BOTH))
    await_state(wary, "AwaitingApproval")
    assert "only a Running job" in wary[who].run("job", "suspend", "job-1", status=1).err
    wary[who].run("job", "stop", "job-1")
    await_state(wary, "Failed")
    assert "does not await" in bob.run("job", "approve", "job-1", status=1).err
    wary[who].run("job", "restart", "job-1")

    await_state(wary, "AwaitingApproval", attempt=2)
    assert stage.starts() == []
    bob.run("job", "approve", "job-1")
    await_state(wary, "Succeeded", attempt=2)


@only_in_process
def test_an_approval_is_for_one_attempt_unless_its_giver_restarts(wary, stage):
    alice, bob = wary
    stage.fail("bob")
    submit(alice, job(BOTH))
    for attempt in (1, 2):
        await_state(wary, "AwaitingApproval", attempt=attempt)
        assert stage.started(attempt=attempt) == []
        bob.run("job", "approve", "job-1")
        await_failure(wary, "bob", "engine_failed", attempt=attempt)
        if attempt == 1:
            alice.run("job", "restart", "job-1")

    stage.mend("bob")
    assert "Job job-1: Succeeded" in bob.run("job", "restart", "job-1", "--wait").err
    await_state(wary, "Succeeded", attempt=3)


@only_in_process
def test_each_attempt_spends_a_use_of_the_grant(pair, stage):
    alice, bob = pair
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=puppet", "--max-uses=2")
    stage.fail("alice")
    submit(alice, job(READING), "--wait", status=1)
    assert bob.json("data", "grants")[0]["uses"] == 1
    assert "Failed at alice" in alice.run("job", "restart", "job-1", "--wait", status=1).err
    alice.run("job", "restart", "job-1")

    await_state(pair, "AwaitingApproval", attempt=3)
    assert bob.json("data", "grants")[0]["uses"] == 2
    assert stage.started(attempt=3) == []


@only_in_process
def test_the_initiator_cannot_restart_on_a_grant_what_the_owner_stopped(pair, stage):
    alice, bob = pair
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=puppet")
    stage.hold()
    submit(alice, job(READING))
    stage.await_starts(2)
    bob.run("job", "stop", "job-1")
    await_state(pair, "Failed")
    alice.run("job", "restart", "job-1")

    await_state(pair, "AwaitingApproval", attempt=2)
    assert stage.started(attempt=2) == []


@pytest.mark.parametrize("runs", [True, False], ids=["running", "ended"])
def test_the_initiators_rm_removes_the_job_everywhere_and_frees_its_id(pair, stage, runs):
    alice, _ = pair
    stage.hold()
    submit(alice, job(BOTH))
    stage.await_starts(2)
    if not runs:
        stage.release()
        await_idle(*pair)
    assert all(map(logs_of, pair))

    assert alice.run("job", "rm", "job-1", "--timeout=1m").out == "Removed job job-1.\n"
    for node in pair:
        await_gone(node)
    await_clean(*pair)
    assert "there is no job job-1" in alice.run("job", "rm", "job-1", status=1).err
    if runs:
        stage.release()
    submit(alice, job(task("again", "alice", "bob")), "--wait")
    assert alice.run("job", "logs", "job-1").out == "alice.again.0, attempt 1\n"


@only_in_process
def test_a_partners_rm_is_its_own_affair_and_the_job_cannot_come_back(pair, stage):
    alice, bob = pair
    stage.hold("alice")
    stage.fail("bob")
    submit(alice, job(BOTH))
    await_failure(pair, "bob", "engine_failed")
    bob.run("job", "rm", "job-1")
    await_gone(bob)
    await_failure([alice], "bob", "engine_failed")

    assert "(deleted)" in alice.run("job", "restart", "job-1", "--wait", status=1).err
    assert bob.json("job", "ls") == []
    assert stage.started(attempt=2) == []


@only_in_process
def test_a_partners_rm_cancels_a_job_that_is_open(pair, stage):
    alice, bob = pair
    stage.hold()
    submit(alice, job(BOTH))
    stage.await_starts(2)
    bob.run("job", "rm", "job-1")

    await_gone(bob)
    await_failure([alice], "bob", "stopped", state="Cancelled")
    await_clean(*pair)
    assert logs_of(alice)


@only_in_process
def test_a_partners_stop_holds_at_once_although_the_initiator_is_away(pair, stage):
    alice, bob = pair
    stage.hold()
    submit(alice, job(task("t", "bob"), link_timeout_seconds=3600))
    stage.await_starts(1)
    alice.stop()

    done = bob.run("job", "stop", "job-1", "--timeout=100ms")
    assert "alice has not confirmed yet" in done.out
    wait_for(lambda: bob.status()["capacity"]["replicas_used"] == 0, "the engine to end")
    assert "waits for alice to confirm" in bob.run("job", "show", "job-1").out
    alice.start_again()
    await_failure(pair, "bob", "stopped")
    await_clean(*pair)


def test_restarting_a_job_that_one_approved_and_could_not_run_approves_it(
    alice, bob, paired, stage
):
    add_app(alice, stage.app)
    submit(alice, job(task("t", "alice", "bob")))
    bob.await_job("job-1", "AwaitingApproval")
    bob.run("job", "approve", "job-1")
    assert bob.await_job("job-1", "Failed")["failure"]["cause"] == "app_missing"

    add_app(bob, stage.app)
    bob.run("job", "restart", "job-1", "--wait")
