"""kill -9 of a master, its lites and its partner."""

import json
import os
import random
import signal
import time

import pytest
from harness import PATIENCE_S, children_of, is_alive, wait_for
from jobs import job, submit, task
from lites import Site, await_engines_gone, await_state
from scenario import only_with_child

BOTH = job(task("work", "alice", "bob"))


@pytest.fixture
def site(new_node, stage, controllers_mode):
    return Site(new_node, stage, lite_controllers=controllers_mode)


@pytest.fixture
def trio(site):
    return site.master, site.enrol("alice"), site.enrol("bob")


def kill_master(hub, *lites):
    hub.stop(signal.SIGKILL)
    for lite in lites:
        lite.await_link("hub", "down")


def test_running_tasks_outlast_the_master(site, trio, stage):
    hub, alice, bob = trio
    stage.hold("alice")
    stage.hold("bob")
    submit(alice, job(*BOTH["tasks"], task("next", "bob", dependencies=["work"])))
    starts = stage.await_starts(2)

    kill_master(hub, alice, bob)
    wait_for(lambda: "waits for the link to hub" in bob.run("job", "show", "job-1").out, "the wait")
    assert all(is_alive(pid) for *_, pid in starts)

    # One replica ends while the master is away, and one after its return.
    stage.release("alice")
    wait_for(lambda: alice.job("job-1")["tasks"][0]["state"] == "succeeded", "alice's replica")
    hub.start_again()
    wait_for(lambda: "link" not in [wait["for"] for wait in bob.job("job-1")["waits"]], "the link")
    stage.release("bob")

    await_state("Succeeded", *trio)
    site.await_rest()
    ran = sorted(name for _, _, name, _ in stage.starts())
    assert ran == ["alice.work.0", "bob.next.0", "bob.work.0"]


def test_an_owner_stops_its_engine_while_the_master_is_away(site, trio, stage):
    hub, alice, bob = trio
    stage.hold()
    submit(alice, BOTH)
    at_alice, at_bob = sorted(stage.await_starts(2))
    kill_master(hub, alice, bob)

    done = bob.run("job", "stop", "job-1", "--reason=enough", "--timeout=100ms")
    assert "hub has not confirmed yet" in done.out
    await_engines_gone([at_bob])
    assert is_alive(at_alice[3])

    hub.start_again()
    assert await_state("Failed", *trio) == {"party": "bob", "cause": "stopped", "reason": "enough"}
    site.await_rest()


@only_with_child
@pytest.mark.parametrize("victim", ["alice", "bob"])
def test_a_lite_that_dies_in_mid_task_says_so_and_the_job_restarts(site, trio, stage, victim):
    [node] = [node for node in trio if node.domain == victim]
    stage.hold()
    submit(trio[1], BOTH)
    stage.await_starts(2)

    node.stop(signal.SIGKILL)
    node.start_again()
    failure = await_state("Failed", *trio)
    assert failure == {"party": victim, "task": "work", "cause": "node_restarted"}
    site.await_rest()

    stage.release()
    node.run("job", "restart", "job-1", "--wait")
    await_state("Succeeded", *trio, attempt=2)
    assert [attempt for _, attempt, *_ in stage.starts()] == [1, 1, 2, 2]


@only_with_child
def test_a_submit_that_the_master_never_stored_ends_as_undelivered(site, stage):
    hub, alice = site.master, site.enrol("alice")
    request = job(task("work", "alice"))
    (file := stage.folder / "job.json").write_text(json.dumps(request))

    hub.process.send_signal(signal.SIGSTOP)
    try:
        command = alice.begin("job", "submit", file)
        wait_for(lambda: alice.job("job-1"), "the lite's copy")
    finally:
        hub.stop(signal.SIGKILL)
    hub.start_again()

    assert "may or may not have job job-1" in alice.finish(command, status=1).err
    assert await_state("Failed", alice) == {"party": "hub", "cause": "undelivered"}
    site.await_rest()
    assert hub.json("job", "ls") == [] and stage.starts() == []

    assert "Removed" in alice.run("job", "rm", "job-1", "--timeout=90s").out
    submit(alice, request, "--wait")


def random_job(generator, job_id):
    def parties():
        return generator.sample(["alice", "bob", "carol"], generator.randint(1, 3))

    second = task("second", *parties(), dependencies=generator.choice([[], ["first"]]))
    return job(task("first", *parties()), second, job_id=job_id, max_parallelism=2)


def crash(generator, node):
    """kill -9 of the node or of its controllers. Returns the processes that must end with it."""
    controllers = node.status()["controllers"]
    if controllers and generator.random() < 0.3:
        os.kill(controllers["pid"], signal.SIGKILL)
        node.await_new_controllers(controllers["pid"])
        return []
    children = children_of(node.process.pid)
    node.stop(signal.SIGKILL)
    node.start_again()
    return children


def await_end_everywhere(nodes, job_id):
    """At every party, once it has reached a control plane."""

    def ended():
        views = {name: view for name, node in nodes.items() if (view := node.job(job_id))}
        known = [views[name] for name in ("hub", "carol") if name in views]
        parties = {party for view in known for party in view["parties"]}
        return parties <= views.keys() and all("ended_ms" in view for view in views.values())

    wait_for(ended, f"{job_id} to end everywhere")


def assert_all_agree(nodes, job_id):
    """Returns the job's state, or None if it reached no control plane."""
    views = {name: view for name, node in nodes.items() if (view := node.job(job_id))}
    if not views.keys() & {"hub", "carol"}:
        assert all(view["state"] == "Failed" for view in views.values()), views
        return None
    outcomes = [(view["state"], view.get("failure")) for view in views.values()]
    state, failure = outcomes[0]
    assert outcomes == [(state, failure)] * len(views), views
    assert state == "Succeeded" or failure["cause"] == "node_restarted", views
    return state


@only_with_child
@pytest.mark.parametrize("seed", [1])
def test_random_kills_lose_no_job_and_leave_nothing_behind(site, stage, tmp_path, seed):
    generator = random.Random(seed)
    config = "enableWorkloadApprove: false\ncapacity:\n  pods: 3\n"
    alice, bob = (site.enrol(domain, config=config) for domain in ("alice", "bob"))
    carol = site.pair("carol", config=config)
    nodes = {node.domain: node for node in (site.master, alice, bob, carol)}
    requests = [random_job(generator, f"job-{number}") for number in range(30)]
    acknowledged, orphans = set(), []

    for number, request in enumerate(requests):
        origin = generator.choice(list(nodes.values()))
        if origin in site.lites:
            origin.await_link("hub")
        file = tmp_path / "job.json"
        file.write_text(json.dumps(request))
        command = origin.begin("job", "submit", file)
        if number % 2:
            time.sleep(generator.uniform(0, 0.08))  # picks a moment, and waits for nothing
            orphans += crash(generator, generator.choice(list(nodes.values())))
        if origin.finish(command, status=command.wait(PATIENCE_S)).returncode == 0:
            acknowledged.add(request["job_id"])

    wait_for(lambda: not any(map(is_alive, orphans)), "the killed nodes' children to end")
    for request in requests:
        await_end_everywhere(nodes, request["job_id"])
    site.await_rest(carol)

    started = [start[:3] for start in stage.starts()]
    assert len(started) == len(set(started))
    for request in requests:
        job_id = request["job_id"]
        state = assert_all_agree(nodes, job_id)
        assert state or job_id not in acknowledged
        if state == "Succeeded":
            assert {name for of, _, name in started if of == job_id} == {
                f"{party['domain_id']}.{each['alias']}.0"
                for each in request["tasks"]
                for party in each["parties"]
            }
    assert len(acknowledged) >= len(requests) // 2
