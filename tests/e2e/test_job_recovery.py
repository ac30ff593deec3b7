"""Jobs of host apps under kills and cut links."""

import contextlib
import itertools
import json
import os
import random
import signal
from collections import Counter

import pytest
from harness import PATIENCE_S, assert_no_sanitizer_report, is_alive, wait_for
from jobs import (
    PUPPET,
    TRUSTING,
    add_app,
    app,
    await_clean,
    await_failure,
    await_state,
    await_wait,
    job,
    processes_in,
    submit,
    task,
)
from scenario import only_in_process, only_with_child

BOTH = task("t", "alice", "bob")
TWO_STEPS = [task("first", "alice", "bob"), task("second", "alice", "bob", dependencies=["first"])]

at_either = pytest.mark.parametrize("who", [0, 1], ids=["initiator", "partner"])


def redefine_puppet(nodes, stage, script):
    for node in nodes:
        add_app(node, app("puppet", "sh", "-c", script, env={"STAGE": stage.folder}), "--replace")


@pytest.fixture
def families(pair, stage):
    """Each engine has a child and a grandchild, which take no notice of SIGTERM."""
    redefine_puppet(pair, stage, f"(trap '' TERM HUP; sleep 600 & wait) &\n{PUPPET}")


@pytest.fixture
def relayed(new_parties, join_by_relay):
    nodes = new_parties("alice", "bob", pair=False)
    return nodes, join_by_relay(*nodes)


@at_either
def test_a_task_whose_node_is_killed_fails_and_can_be_restarted(pair, families, stage, who):
    victim = pair[who]
    stage.hold("second")
    submit(pair[0], job(*TWO_STEPS))
    stage.await_starts(4)
    wait_for(lambda: len(processes_in(victim)) >= 3, "the engine's descendants")
    victim.stop(signal.SIGKILL)
    wait_for(lambda: not processes_in(victim), "them to die with the node")
    victim.start_again()

    await_failure(pair, victim.domain, "node_restarted")
    await_clean(*pair)
    stage.release("second")
    victim.run("job", "restart", "job-1", "--wait")
    await_state(pair, "Succeeded", attempt=2)
    assert sorted(stage.started(attempt=2)) == ["alice.second.0", "bob.second.0"]
    await_clean(*pair)


@only_in_process
@at_either
def test_a_killed_engine_takes_its_descendants_and_its_partner_along(pair, families, stage, who):
    name = pair[who].domain
    stage.hold()
    submit(pair[0], job(BOTH))
    [pid] = [start[3] for start in stage.await_starts(2) if start[2] == f"{name}.t.0"]
    os.kill(pid, signal.SIGKILL)

    await_failure(pair, name, "engine_failed")
    await_clean(*pair)


@only_with_child
@at_either
def test_killed_controllers_interrupt_no_task(pair, stage, who):
    stage.hold()
    submit(pair[0], job(*TWO_STEPS))
    stage.await_starts(2)
    os.kill(pair[who].controllers_pid(), signal.SIGKILL)
    stage.release()

    await_state(pair, "Succeeded")
    assert len(stage.starts()) == 4
    await_clean(*pair)


@only_in_process
def test_an_approval_that_was_acknowledged_outlives_both_nodes(new_parties):
    alice, bob = nodes = new_parties("alice", "bob", config=None)
    submit(alice, job(BOTH))
    await_state(nodes, "AwaitingApproval")
    alice.stop(signal.SIGKILL)
    bob.run("job", "approve", "job-1")
    bob.stop(signal.SIGKILL)
    for node in nodes:
        node.start_again()

    await_state(nodes, "Succeeded")


def test_a_short_loss_of_the_link_fails_nothing(relayed, stage):
    nodes, relay = relayed
    alice, bob = nodes
    stage.hold()
    submit(alice, job(*TWO_STEPS, link_timeout_seconds=3600))
    stage.await_starts(2)
    relay.block()
    await_wait(alice, "link", "bob")
    await_wait(bob, "link", "alice")
    stage.release()
    for node in nodes:
        wait_for(lambda n=node: not processes_in(n), "the engines to finish meanwhile")
    relay.block(False)

    await_state(nodes, "Succeeded")
    assert len(stage.starts()) == 4


def test_a_long_loss_fails_both_sides_and_they_agree_afterwards(relayed, stage):
    nodes, relay = relayed
    alice, bob = nodes
    stage.hold()
    submit(alice, job(BOTH, link_timeout_seconds=1))
    pids = [start[3] for start in stage.await_starts(2)]
    relay.block()

    await_failure([alice], "bob", "unreachable")
    await_failure([bob], "alice", "unreachable")
    wait_for(lambda: not any(map(is_alive, pids)), "the engines to be stopped")
    relay.block(False)
    wait_for(lambda: bob.job("job-1")["failure"] == alice.job("job-1")["failure"], "agreement")
    await_clean(*nodes)
    alice.await_link("bob")
    bob.await_link("alice")
    stage.release()
    bob.run("job", "restart", "job-1", "--wait")


class Chaos:
    """Three nodes, each linked to each through a relay. CHAOS_SEED gives another run."""

    def __init__(self, nodes, relays, stage):
        self.nodes, self.relays, self.stage = nodes, relays, stage
        self.random = random.Random(int(os.environ.get("CHAOS_SEED", 1)))
        self.acknowledged = {}

    def begin_job(self, job_id):
        def some_task(alias, **fields):
            parties = self.random.sample(self.nodes, self.random.randint(2, 3))
            return task(alias, *(node.domain for node in parties), **fields)

        node, path = self.random.choice(self.nodes), self.stage.folder / f"{job_id}.json"
        tasks = [some_task("a"), some_task("b", dependencies=["a"])][: self.random.randint(1, 2)]
        path.write_text(json.dumps(job(*tasks, job_id=job_id)))
        return job_id, node, node.begin("job", "submit", path)

    def collect(self, job_id, node, command):
        _, err = command.communicate(timeout=PATIENCE_S)
        node.commands.remove(command)
        assert_no_sanitizer_report(err.decode())
        if command.returncode == 0:
            self.acknowledged[job_id] = node

    def kill_node(self):
        node = self.random.choice(self.nodes)
        node.stop(signal.SIGKILL)
        node.start_again()

    def kill_controllers(self):
        node = self.random.choice(self.nodes)
        pid = node.controllers_pid()
        os.kill(pid, signal.SIGKILL)
        node.await_new_controllers(pid)

    def kill_engine(self):
        node = self.random.choice(self.nodes)
        for pid in processes_in(node)[:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def cut_link(self):
        host, guest, relay = self.random.choice(self.relays)
        relay.block()
        host.await_link(guest.domain, "down")
        relay.block(False)

    def restart_failed(self):
        node = self.random.choice(self.nodes)
        for failed in node.json("job", "ls", "--state=Failed")[-2:]:
            node.post("/api/v1/job/restart", {"job_id": failed["job_id"]})

    def run(self):
        faults = [self.kill_node] * 4 + [self.kill_controllers, self.kill_engine, self.cut_link] * 2
        self.random.shuffle(faults)
        for number, fault in enumerate(faults):
            starts = len(self.stage.starts())
            submissions = [self.begin_job(f"job-{number}-{each}") for each in range(3)]
            self.collect(*submissions.pop(0))
            self.stage.await_starts(starts + self.random.randint(0, 2))
            fault()
            for submission in submissions:
                self.collect(*submission)
            self.restart_failed()

    def outcomes(self):
        """By job, and then by node."""
        found = {}
        for node in self.nodes:
            for view in node.call("/sotto/v1/job/list")["items"]:
                outcome = {key: view.get(key) for key in ("state", "attempt", "failure", "parties")}
                found.setdefault(view["job_id"], {})[node.domain] = outcome
        return found

    def has_requests(self):
        """Whether a restart is still on its way."""
        return any(
            "request" in node.job(job_id)
            for job_id, views in self.outcomes().items()
            for node in self.nodes
            if node.domain in views
        )

    def unsettled(self):
        return {
            job_id: views
            for job_id, views in self.outcomes().items()
            for view in views.values()
            if view["state"] not in ("Succeeded", "Failed")
            or views != dict.fromkeys(view["parties"], view)
        }


@only_with_child
def test_jobs_end_alike_everywhere_under_random_kills_and_cuts(new_parties, join_by_relay, stage):
    config = TRUSTING + "capacity: {pods: 3}\n"
    nodes = new_parties("alice", "bob", "carol", config=config, pair=False)
    relays = [(*ends, join_by_relay(*ends)) for ends in itertools.combinations(nodes, 2)]
    redefine_puppet(nodes, stage, PUPPET + "sleep 0.1 & wait $!")
    chaos = Chaos(nodes, relays, stage)
    chaos.run()

    wait_for(lambda: not chaos.has_requests(), "the restarts to be heeded")
    with contextlib.suppress(AssertionError):  # the next line says more
        wait_for(lambda: not chaos.unsettled(), "all parties to agree")
    assert chaos.unsettled() == {}
    await_clean(*nodes)
    outcomes = {job_id: next(iter(views.values())) for job_id, views in chaos.outcomes().items()}
    assert chaos.acknowledged.keys() <= outcomes.keys()
    causes = Counter((view["failure"] or {}).get("cause") for view in outcomes.values())
    assert causes[None] > 0
    assert causes.keys() <= {None, "node_restarted", "engine_failed"}
    assert max(Counter(start[:3] for start in stage.starts()).values()) == 1
