"""A master, the machines of its lites, and the domains that it introduces."""

import contextlib
import shutil
import signal

import pytest
from harness import wait_for
from wire_peer import WirePeer, read_invitation, write_invitation


@pytest.fixture
def hub(new_node):
    return new_node("hub", mode="master").start()


@pytest.fixture
def enrol(new_node, hub):
    def make(domain, master=hub):
        return new_node(domain, "--join", invite(master, domain), mode="lite").start()

    return make


def invite(node, domain, lite=True, **params):
    return node.call("/sotto/v1/peer/invite", domain=domain, lite=lite, **params)["invitation"]


def join(node, invitation):
    return node.call("/sotto/v1/peer/join", invitation=invitation)


def refusal(node, path, /, **params):
    status = node.post(f"/sotto/v1/{path}", params)["status"]
    assert status["code"] != 0
    return status["message"]


def machines(node, **params):
    return {item["node"]: item for item in node.call("/sotto/v1/node/list", **params)["items"]}


def await_peers(node, **expected):
    """Each peer as "ROLE STATE", or "via INTRODUCER STATE"."""

    def shown(peer):
        return f"{'via ' + peer['via'] if 'via' in peer else peer['role']} {peer['state']}"

    def reached():
        return {peer["domain"]: shown(peer) for peer in node.status()["peers"]} == expected

    wait_for(reached, f"the peers of {node.domain} to be {expected}")


def test_lites_of_one_master_are_introduced_and_link_directly(hub, enrol, new_node):
    alice = enrol("alice")
    bob = new_node("bob", mode="lite").start()
    joined = join(bob, invite(hub, "bob"))

    assert (joined["role"], joined["is_master"]) == ("master", True)
    await_peers(hub, alice="lite up", bob="lite up")
    await_peers(alice, hub="master up", bob="via hub up")
    await_peers(bob, hub="master up", alice="via hub up")
    assert alice.link("bob")["fingerprint"] == bob.status()["fingerprint"]
    wait_for(lambda: alice.link("bob").get("address") == bob.ports["peers"], "bob's address")
    assert "address" not in hub.link("bob")

    hub.call("/sotto/v1/peer/remove", domain="bob")
    await_peers(alice, hub="master up")


def test_each_kind_of_invitation_has_its_place(hub, enrol, new_node, bob):
    alice, other = enrol("alice"), new_node("other", mode="master").start()
    assert join(bob, invite(hub, "bob", lite=False))["role"] == "partner"

    for node, domain, lite, why in (
        (bob, "carol", True, "only a master enrols"),
        (alice, "carol", False, "a lite invites nobody"),
        (hub, "hub", True, "own domain"),
        (hub, "bob", True, "bob is a partner"),
        (hub, "alice", False, "alice is a lite"),
    ):
        assert why in refusal(node, "peer/invite", domain=domain, lite=lite)
    relabelled = write_invitation(read_invitation(invite(other, "bob")) | {"role": "partner"})
    for node, invitation, why in (
        (bob, invite(other, "bob"), "enrols a lite"),
        (bob, relabelled, "no other node can use one"),
        (alice, invite(other, "alice", lite=False), "pairs only with its master"),
        (alice, invite(other, "alice"), "a lite has one master"),
        (hub, invite(new_node("alice").start(), "hub", lite=False), "this master's lites"),
    ):
        assert why in refusal(node, "peer/join", invitation=invitation)


@pytest.mark.parametrize("copies_key", [False, True])
def test_a_second_machine_is_a_worker(hub, enrol, new_node, copies_key):
    home, bob = enrol("alice"), enrol("bob")
    worker = new_node("alice", "--join", invite(hub, "alice"), mode="lite")
    if copies_key:
        (worker.root / "var/certs").mkdir(parents=True)
        for name in ("domain.key", "domain.crt"):
            shutil.copy(home.root / "var/certs" / name, worker.root / "var/certs")
    [worker_id] = machines(worker.start()).keys() - {"alice"}  # its domain's, once the link is up
    hub.await_log("enrolled as a worker")
    for again in (home, worker):
        join(again, invite(hub, "alice"))

    listed = machines(hub, domain="alice")
    assert {id: item["home"] for id, item in listed.items()} == {"alice": True, worker_id: False}
    wait_for(lambda: {item["state"] for item in machines(hub).values()} == {"up"}, "every link")
    await_peers(hub, alice="lite up", bob="lite up")
    await_peers(bob, hub="master up", alice="via hub up")
    await_peers(worker, hub="master up", bob="via hub idle")
    assert bob.link("alice")["fingerprint"] == home.status()["fingerprint"]

    assert "remove the workers first" in refusal(hub, "node/remove", node="alice")
    assert "on their master" in refusal(home, "node/remove", node=worker_id)
    hub.call("/sotto/v1/node/remove", node=worker_id)
    wait_for(lambda: "not paired" in worker.link("hub").get("reason", ""), "the refusal")
    hub.call("/sotto/v1/node/remove", node="alice")
    assert list(machines(hub)) == ["bob"]
    assert "was a worker" in refusal(worker, "peer/join", invitation=invite(hub, "alice"))


def test_partners_and_their_lites_are_introduced_both_ways(hub, enrol, new_node, bob):
    far = new_node("far", mode="master").start()
    alice, carol = enrol("alice"), enrol("carol", far)
    join(bob, invite(hub, "bob", lite=False))
    join(hub, invite(far, "hub", lite=False))

    await_peers(alice, hub="master up", bob="via hub up", far="via hub idle", carol="via hub up")
    await_peers(carol, far="master up", hub="via far idle", alice="via far up")
    await_peers(bob, hub="partner up", alice="via hub up")
    await_peers(hub, alice="lite up", bob="partner up", far="partner up", carol="via far idle")

    hub.call("/sotto/v1/peer/remove", domain="far")
    await_peers(hub, alice="lite up", bob="partner up")
    await_peers(alice, hub="master up", bob="via hub up")


def test_an_introduction_yields_to_the_owner(hub, enrol, new_node, bob):
    join(bob, invite(hub, "bob", lite=False))
    alice = enrol("alice")
    await_peers(bob, hub="partner up", alice="via hub up")
    wait_for(lambda: bob.link("alice").get("address"), "alice's address")
    alice.call("/sotto/v1/peer/remove", domain="bob")
    wait_for(lambda: "declined us" in bob.link("alice").get("reason", ""), "the refusal")
    namesake = new_node("alice").start()
    join(namesake, invite(bob, "alice", lite=False))
    enrol("carol")

    await_peers(alice, hub="master up", carol="via hub up")
    await_peers(bob, hub="partner up", alice="partner up", carol="via hub up")
    assert bob.link("alice")["fingerprint"] == namesake.status()["fingerprint"]


def test_with_many_introduced_domains_none_is_dialed_for_nothing(hub, enrol, tmp_path):
    for number in range(8):
        with contextlib.closing(WirePeer(tmp_path, f"absent-{number}")) as absent:
            assert "refused" not in absent.redeem(hub, invite(hub, absent.domain), mode="lite")
    alice, bob = enrol("alice"), enrol("bob")

    assert bob.link("alice")["state"] == "idle"
    bob.call("/sotto/v1/peer/remove", domain="absent-0")
    alice.await_link("bob")


def test_a_lite_is_not_ready_until_it_has_enrolled(hub, new_node):
    alice = new_node("alice", "--join", invite(hub, "alice"), mode="lite")
    hub.stop()
    alice.launch().await_log("trying again")
    alice.ports = alice.status()["ports"]

    status, text = alice.get("probes", "/readyz")
    assert status == 503 and "not enrolled with hub yet" in text
    hub.start_again()
    alice.await_ready()

    hub.stop()
    alice.stop()
    assert alice.start().link("hub")["state"] == "down"


def test_a_lite_that_is_refused_exits_with_the_reason(hub, new_node):
    alice = new_node("alice", "--join", invite(hub, "alice", lite=False), mode="lite")

    assert alice.launch().await_exit() == 1
    assert "pairs only with its master" in alice.stderr.read_text()


def test_an_endpoint_and_a_token_enrol_a_lite_and_the_endpoint_may_move(hub, new_node):
    token = invite(hub, "alice", address=hub.ports["probes"])
    config = f"masterEndpoint: https://{hub.ports['peers']}\nliteDeployToken: {token}\n"
    alice = new_node("alice", mode="lite", config=config).start()
    alice.stop()
    hub.stop()

    alice.start("--master-endpoint", hub.start().ports["peers"]).await_link("hub")
    assert token not in alice.log()


def test_introductions_outlast_the_master_and_follow_a_lite_that_moves(hub, enrol):
    alice, bob = enrol("alice"), enrol("bob")
    alice.await_link("bob")
    hub.stop(signal.SIGKILL)
    await_peers(alice, hub="master down", bob="via hub up")

    bob.stop()
    bob.start()
    hub.start_again()
    wait_for(lambda: alice.link("bob").get("address") == bob.ports["peers"], "bob's new address")
    await_peers(alice, hub="master up", bob="via hub up")
