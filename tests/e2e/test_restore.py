"""A restored node among its peers, who have gone on since its backup."""

import signal

import pytest
from harness import csv_rows, wait_for
from jobs import TRUSTING, add_app, await_clean, job, join, submit, task
from lites import Site
from manual import blocks, shell
from scenario import CUSTOMERS, EXPECTED, MEMBERS, only_in_process, psi
from test_lying_peers import stored
from test_servings import await_rollout, await_status, model, send, serving

pytestmark = only_in_process

REASON = "its node was restored from a backup"
BOTH = task("t", "alice", "bob")


@pytest.fixture
def replace(new_node):
    """Loses a node, and starts its backup in another root and on another port."""

    def restore(node, archive, *flags, dialled_by=()):
        mode = node.status()["mode"]
        node.stop(signal.SIGKILL)
        again = new_node(node.domain, mode=mode)
        again.run("restore", "-", *flags, stdin=archive)
        again.start()
        for peer in dialled_by:
            peer.run("peer", "set", node.domain, "--address", again.ports["peers"])
        return again

    return restore


@pytest.fixture(params=["alice", "bob"])
def lost(request):
    """alice is dialled, and decides her jobs. bob dials, and follows."""
    return request.param


class Pair:
    def __init__(self, nodes, lost, replace):
        (self.alice, self.bob), self.lost, self.replace = nodes, lost, replace

    def back_up(self):
        self.archive = getattr(self, self.lost).run("backup", "-").stdout

    def restore(self):
        dialling = [self.bob] if self.lost == "alice" else []
        again = self.replace(getattr(self, self.lost), self.archive, dialled_by=dialling)
        setattr(self, self.lost, again)
        self.alice.await_link("bob")

    @property
    def nodes(self):
        return self.alice, self.bob


@pytest.fixture
def two(pair, lost, replace):
    return Pair(pair, lost, replace)


def backup_of(node):
    return node.run("backup", "-").stdout


def await_all(state, *nodes, job_id="job-1", **fields):
    wanted = ({"state": state} | fields).items()
    for node in nodes:
        wait_for(lambda n=node: wanted <= n.job(job_id).items(), f"{state} at {node.domain}")
    return [node.job(job_id) for node in nodes]


def assert_cancelled_by(party, *nodes, job_id="job-1"):
    for view in await_all("Cancelled", *nodes, job_id=job_id):
        assert view["failure"] == {"party": party, "cause": "stopped", "reason": REASON}


def test_psi_goes_on_with_no_new_pairing(granted, alice, bob, lost, replace, tmp_path):
    alice.run(*psi("before"))
    if lost == "bob":
        bob = replace(bob, backup_of(bob))
    else:
        alice = replace(alice, backup_of(alice))
        [script] = blocks("On another address")
        script = script.replace("alice2.example:1080", alice.ports["peers"])
        shell(script, cwd=tmp_path, env={"SOTTO_ROOT": bob.root})

    assert csv_rows(alice.run(*psi("after")).stdout) == EXPECTED
    await_all("Succeeded", alice, bob, job_id="before")
    assert bob.json("data", "grants")[0]["uses"] == 2


def test_an_open_job_is_cancelled_everywhere_and_no_engine_runs_twice(two, stage):
    stage.hold()
    submit(two.alice, job(BOTH, task("u", "alice", "bob", dependencies=["t"])))
    stage.await_starts(2)
    two.back_up()
    stage.hold("u")
    stage.release()
    stage.await_starts(4)

    two.restore()

    assert_cancelled_by(two.lost, *two.nodes)
    await_clean(*two.nodes)
    assert len(stage.starts()) == 4


def test_an_open_job_that_has_succeeded_since(two, stage):
    stage.hold()
    submit(two.alice, job(BOTH))
    stage.await_starts(2)
    two.back_up()
    stage.release()
    await_all("Succeeded", *two.nodes)

    two.restore()

    await_all("Cancelled" if two.lost == "alice" else "Succeeded", two.alice)
    await_all("Succeeded", two.bob)
    await_clean(*two.nodes)
    assert len(stage.starts()) == 2


def test_an_open_job_that_has_been_restarted_since(two, stage):
    stage.hold()
    submit(two.alice, job(BOTH))
    stage.await_starts(2)
    two.back_up()
    two.bob.run("job", "suspend", "job-1")
    await_all("Suspended", *two.nodes)
    two.bob.run("job", "restart", "job-1")
    stage.await_starts(4)

    two.restore()

    assert_cancelled_by(two.lost, *two.nodes)
    await_clean(*two.nodes)
    assert len(stage.starts()) == 4


def fail_once(alice, bob, stage):
    stage.hold()
    submit(alice, job(BOTH))
    stage.await_starts(2)
    bob.run("job", "stop", "job-1")
    await_all("Failed", alice, bob)
    await_clean(alice, bob)


def test_a_failed_job_can_be_restarted_by_the_restored_node(two, stage):
    fail_once(*two.nodes, stage)
    two.back_up()
    old = getattr(two, two.lost)
    for _ in range(3):  # each moves the numbers of its messages on
        old.run("job", "stop", "job-1")
        wait_for(lambda: "request" not in old.job("job-1"), "the order to be taken")
    two.restore()
    stage.release()

    getattr(two, two.lost).run("job", "restart", "job-1")

    await_all("Succeeded", *two.nodes, attempt=2)


def test_a_forgotten_attempt_of_a_failed_job_does_not_run_again(pair, stage, replace):
    alice, bob = pair
    fail_once(alice, bob, stage)
    archive = backup_of(bob)
    alice.run("job", "restart", "job-1")
    stage.await_starts(4)
    submit(alice, job(BOTH, job_id="later"))
    stage.await_starts(6)

    bob = replace(bob, archive)

    for view in await_all("Failed", alice, bob, attempt=2):
        assert (view["failure"]["party"], view["failure"]["cause"]) == ("bob", "node_restarted")
    assert await_all("Failed", alice, job_id="later")[0]["failure"]["cause"] == "deleted"
    assert len(stage.starts()) == 6
    stage.release()
    alice.run("job", "restart", "job-1")
    await_all("Succeeded", alice, bob, attempt=3)


@pytest.mark.parametrize("lost", ["hub", "bob"])
def test_a_master_or_a_lite(new_node, stage, replace, lost):
    site = Site(new_node, stage)
    hub, alice, bob = site.master, site.enrol("alice"), site.enrol("bob")
    alice.add("customers", CUSTOMERS)
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    stage.hold()
    submit(alice, job(BOTH, task("u", "alice", "bob", dependencies=["t"])))
    stage.await_starts(2)
    archive = backup_of(hub if lost == "hub" else bob)
    stage.hold("u")
    stage.release()
    stage.await_starts(4)

    if lost == "hub":
        hub = site.master = replace(hub, archive, dialled_by=[alice, bob])
    else:
        bob = site.lites[1] = replace(bob, archive)
        wait_for(lambda: alice.link("bob")["address"] == bob.ports["peers"], "bob's new address")

    assert_cancelled_by(lost, hub, alice, bob)
    site.await_rest()
    assert len(stage.starts()) == 4
    assert csv_rows(alice.run(*psi("after")).stdout) == EXPECTED
    assert "comes from hub" in alice.run("peer", "set", "bob", "--address=a:1", status=1).err
    assert "is a lite" in hub.run("peer", "set", "bob", "--address=a:1", status=1).err


def test_a_serving_goes_on(new_node, lost, replace):
    nodes = [new_node(domain, config=TRUSTING).start() for domain in ("alice", "bob")]
    for node in nodes:
        add_app(node, model())
    join(*nodes)
    two = Pair(nodes, lost, replace)
    two.alice.await_link("bob")
    send(two.alice, "create", serving("alice", "bob"))
    await_status(two.alice, "bob")
    two.back_up()
    await_rollout(*two.nodes)

    two.restore()
    send(two.alice, "update", serving("alice", "bob", version=2))

    await_status(two.alice, "bob", generation=2, available=1)
    await_status(two.bob, "alice", generation=2, available=1)
    heard = {
        "alice": stored(two.bob, "serving")["score"]["heard"],
        "bob": stored(two.alice, "serving")["score"]["reports"]["bob"]["sequence"],
    }
    assert heard[lost] > 1 << 40


def test_invitations_are_withdrawn_and_grants_can_be(granted, alice, bob, new_node, replace):
    invitation = bob.invite("carol")
    old_address = bob.ports["peers"]
    archive = backup_of(bob)

    bob = replace(bob, archive, "--revoke-grants")
    bob.stop()
    bob.start("--listen", old_address)

    assert bob.json("data", "grants") == []
    refusal = new_node("carol").start().run("peer", "join", invitation, status=1)
    assert "invitation" in refusal.err and not bob.link("carol")
    alice.begin(*psi())
    bob.await_job("job-1", "AwaitingApproval")


def test_an_address_does_not_change_whom_a_node_trusts(paired, alice, bob, new_node):
    impostor = new_node("alice").start()
    alice.stop()

    bob.run("peer", "set", "alice", "--address", impostor.ports["peers"])

    wait_for(lambda: "key" in bob.link("alice").get("reason", ""), "the key to be refused")
    assert "not a peer" in bob.run("peer", "set", "carol", "--address=a:1", status=1).err
    assert "--address" in bob.run("peer", "set", "alice", "--address=0.0.0.0:1", status=2).err
    assert bob.post("/sotto/v1/peer/set", {"domain": "alice"})["status"]["code"] == 11100
