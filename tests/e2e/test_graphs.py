"""Which tasks of a job run, where, and in what order."""

import pytest
from harness import wait_for
from jobs import add_app, app, await_clean, await_failure, await_state, job, phases, submit, task
from scenario import only_in_process


def test_a_task_starts_once_its_dependencies_have_succeeded(pair, stage):
    alice, _ = pair
    tasks = [
        task("last", "alice", "bob", dependencies=["left", "right"]),
        task("left", "alice", dependencies=["first"]),
        task("right", "bob", dependencies=["first"]),
        task("first", "alice", "bob"),
    ]
    stage.hold("bob.first.0")
    stage.hold("right")
    submit(alice, job(*tasks, max_parallelism=4))

    wait_for(lambda: alice.job("job-1")["tasks"][3].get("state") == "succeeded", "alice's part")
    assert phases(alice) == dict.fromkeys(["last", "left", "right"], "waiting") | {
        "first": "running"
    }
    stage.release("bob.first.0")
    halfway = {"first": "succeeded", "left": "succeeded", "right": "running", "last": "waiting"}
    wait_for(lambda: phases(alice) == halfway, "one branch to be done")
    stage.release("right")

    await_state(pair, "Succeeded")
    started = stage.started()
    assert [set(started[at : at + 2]) for at in range(0, len(started), 2)] == [
        {"alice.first.0", "bob.first.0"},
        {"alice.left.0", "bob.right.0"},
        {"alice.last.0", "bob.last.0"},
    ]
    await_clean(*pair)


@only_in_process
def test_ready_tasks_run_one_at_a_time_by_priority_and_then_as_written(new_parties, stage):
    [alice] = new_parties("alice")
    priorities = {"a": 0, "b": -1, "c": 5, "d": 0, "e": 7}
    submit(alice, job(*(task(n, "alice", priority=p) for n, p in priorities.items())), "--wait")

    assert stage.started() == [f"alice.{alias}.0" for alias in "ecadb"]


@only_in_process
def test_max_parallelism_bounds_the_tasks_under_way(new_parties, stage):
    [alice] = new_parties("alice")
    for alias in "abcd":
        stage.hold(alias)
    submit(alice, job(*(task(alias, "alice") for alias in "abcd"), max_parallelism=2))

    stage.await_starts(2)
    assert list(phases(alice).values()) == ["running", "running", "waiting", "waiting"]
    stage.release("b")
    stage.await_starts(3)
    assert list(phases(alice).values()) == ["running", "succeeded", "running", "waiting"]


@only_in_process
def test_a_tolerable_task_may_fail_unless_another_needs_it(pair, stage):
    alice, _ = pair
    stage.fail("bob.extra.0")
    tasks = [task("extra", "alice", "bob", tolerable=True), task("main", "alice", "bob")]
    submit(alice, job(*tasks, schedule_mode="Strict"))
    submit(alice, job(*tasks, task("sum", "alice", dependencies=["extra"]), job_id="job-2"))

    await_state(pair, "Succeeded")
    await_failure(pair, "bob", "engine_failed", "job-2")
    for node in pair:
        assert phases(node) == {"extra": "failed", "main": "succeeded"}
        assert phases(node, "job-2") == {"extra": "failed", "main": "succeeded", "sum": "skipped"}


@only_in_process
@pytest.mark.parametrize("mode", ["Strict", "BestEffort"])
def test_a_failure_ends_a_strict_job_at_once_and_another_after_what_can_run(pair, stage, mode):
    alice, _ = pair
    tasks = [task("bad", "bob"), task("slow", "alice", "bob")]
    tasks += [task(f"after-{name}", "alice", dependencies=[name]) for name in ("bad", "slow")]
    for alias in ("bad", "slow"):
        stage.hold(alias)
    stage.fail("bad")
    submit(alice, job(*tasks, max_parallelism=2, schedule_mode=mode))
    stage.await_starts(3)
    stage.release("bad")
    if mode == "BestEffort":
        wait_for(lambda: phases(alice)["bad"] == "failed", "the failure")
        assert alice.job("job-1")["state"] == "Running"
        stage.release("slow")

    for view in await_failure(pair, "bob", "engine_failed"):
        assert view["failure"]["task"] == "bad"
    await_clean(*pair)
    rest = ["failed", "skipped", "waiting"]
    if mode == "BestEffort":
        rest = ["succeeded", "skipped", "succeeded"]
    assert list(phases(alice).values()) == ["failed", *rest]
    shown = alice.run("job", "show", "job-1").out
    assert "after-bad, app puppet: skipped, because task bad failed" in shown
    assert ("slow, app puppet: halted with the job" in shown) == (mode == "Strict")
    assert ("alice.after-slow.0" in stage.started()) == (mode == "BestEffort")


def test_each_role_runs_its_own_template_and_number_of_replicas(pair):
    alice, bob = pair
    definition = app("trainer") | {"deploy_templates": []}
    for role, replicas in (("server", 1), ("worker", 2)):
        line = f"echo {role} code, as $SOTTO_ROLE $SOTTO_REPLICA of $SOTTO_REPLICAS"
        one = app("trainer", "sh", "-c", line, role=role, replicas=replicas)
        definition["deploy_templates"] += [one["deploy_templates"][0] | {"name": role}]
    for node in pair:
        add_app(node, definition)
    parties = [{"domain_id": "alice", "role": role} for role in ("server", "worker")]
    parties += [{"domain_id": "bob", "role": "worker", "replicas": 3}]
    submit(alice, job(task("train", *parties, app_image="trainer")), "--wait")

    def said(node):
        return [line for line in node.run("job", "logs", "job-1").out.split("\n") if "code" in line]

    assert said(alice) == ["server code, as server 0 of 1"] + [
        f"worker code, as worker {index} of 2" for index in range(2)
    ]
    assert said(bob) == [f"worker code, as worker {index} of 3" for index in range(3)]
    assert "replicas 0-2 at bob as worker: succeeded" in bob.run("job", "show", "job-1").out


@only_in_process
def test_the_initiator_need_not_take_part_in_any_task(pair, stage):
    submit(pair[0], job(task("t", "bob")), "--wait")

    await_state(pair, "Succeeded")
    assert stage.started() == ["bob.t.0"]


def test_five_parties_start_together_and_end_alike(new_parties, stage):
    domains = ["carol", "alice", "bob", "dave", "erin"]
    nodes = new_parties(*domains)
    stage.hold()
    submit(nodes[0], job(task("t", *domains)))
    stage.await_starts(5)
    stage.release()
    await_state(nodes, "Succeeded")
    assert sorted(stage.started()) == [f"{domain}.t.0" for domain in sorted(domains)]

    for domain in domains[:-1]:
        stage.hold(domain)
    stage.fail("erin")
    submit(nodes[0], job(task("t", *domains), job_id="job-2"))
    await_failure(nodes, "erin", "engine_failed", "job-2")
    await_clean(*nodes)
