"""A partner's job runs only as the data's owner allows."""

import time

import pytest
from harness import csv_rows, wait_for
from scenario import CUSTOMERS, EXPECTED, MEMBERS, await_idle, psi


def hold(alice, bob, job_id="job-1", **changes):
    """A job that awaits bob's approval."""
    command = alice.begin(*psi(job_id, **changes))
    for node in (alice, bob):
        node.await_job(job_id, "AwaitingApproval")
    assert "state" not in bob.job(job_id)["tasks"][0]
    return command


def test_without_a_grant_the_initiator_is_told_that_it_awaits_approval(
    alice, bob, paired, tmp_path
):
    done = alice.run(*psi(timeout="3s", out=tmp_path / "both.csv"), status=1)

    assert "job job-1 awaits approval by bob" in done.err
    assert not (tmp_path / "both.csv").exists()
    assert "started engine" not in alice.log() + bob.log()
    [wait] = alice.job("job-1")["waits"]
    assert (wait["for"], wait["party"]) == ("approval", "bob")
    shown = bob.run("job", "show", "job-1").out
    assert "bob reads members (uid)" in shown
    assert "alice gets the result" in shown

    bob.run("job", "approve", "job-1")
    alice.await_job("job-1", "Succeeded")
    assert csv_rows(alice.run("data", "get", "job-1").stdout) == EXPECTED
    hold(alice, bob, "job-2")  # an approval is for one job


def test_a_grant_releases_a_job_that_is_waiting(alice, bob, paired):
    command = hold(alice, bob)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi", "--columns=UID")

    assert csv_rows(alice.finish(command).stdout) == EXPECTED


def test_a_rejection_and_its_reason_reach_the_initiator(alice, bob, paired):
    command = hold(alice, bob)
    assert "does not await" in alice.run("job", "approve", "job-1", status=1).err
    bob.run("job", "reject", "job-1", "--reason", "not in our contract")

    assert "not in our contract" in alice.finish(command, status=1).err
    bob.await_job("job-1", "ApprovalReject")
    bob.run("job", "approve", "job-1", status=1)
    await_idle(alice, bob)


def test_a_missing_table_looks_like_one_that_is_not_granted(alice, bob, granted):
    bob.add("private", MEMBERS)
    asks = [{"peer_data": "private"}, {"peer_data": "nothing"}]
    asks += [{"peer_key": "diagnosis"}, {"peer_key": "no such column"}]
    views = []
    for number, changes in enumerate(asks):
        hold(alice, bob, f"job-{number}", **changes)
        job = alice.job(f"job-{number}")
        views.append((job["description"], job["tasks"], [wait["for"] for wait in job["waits"]]))

    assert views == [views[0]] * len(asks)


def test_a_grant_is_for_one_peer(alice, bob, granted, new_node):
    carol = new_node("carol").start()
    carol.run("peer", "join", bob.invite("carol"))
    carol.add("customers", CUSTOMERS)

    hold(carol, bob)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_grant_that_has_ended_covers_nothing(alice, bob, paired, end):
    flags = ["--expires=1s"] if end == "expired" else []
    grant = bob.json("data", "grant", "members", "--to=alice", "--app=psi", *flags)
    if end == "revoked":
        bob.run("data", "revoke", grant["grant"])
    else:
        wait_for(lambda: time.time() * 1000 > grant["expires_ms"], "the expiry")

    hold(alice, bob)


def test_jobs_racing_for_a_grant_get_only_its_uses(alice, bob, paired):
    bob.run("data", "grant", "members", "--to=alice", "--app=psi", "--max-uses=2")
    for number in range(8):
        alice.begin(*psi(f"job-{number}"))

    expected = ["AwaitingApproval"] * 6 + ["Succeeded"] * 2
    wait_for(lambda: sorted(job["state"] for job in alice.json("job", "ls")) == expected, "the end")
    assert bob.json("data", "grants")[0]["uses"] == 2


def test_the_partner_learns_a_cause_and_the_owner_the_columns(alice, bob, paired):
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    done = alice.run(*psi(peer_key="email"), status=1)

    assert "Failed at bob" in done.err
    assert "column_missing" in done.err
    assert "diagnosis" not in done.err + alice.log() + str(alice.job("job-1"))
    assert "diagnosis" in bob.run("job", "show", "job-1").out
    assert bob.json("data", "grants")[0]["uses"] == 0


def test_our_own_mistakes_are_named_before_the_partner_hears_of_the_job(alice, bob, granted):
    mistakes = [
        ({"data": "nothing"}, "there is no table nothing"),
        ({"key": "email"}, "branch"),
        ({"peer": "carol"}, "carol is not a peer"),
        ({"out": "/nonexistent/both.csv"}, "/nonexistent/both.csv"),
        ({"job_id": "earlier"}, "table earlier exists already"),
        ({"job_id": "customers"}, "inputs[0]: table customers is "),
    ]
    alice.add("earlier", CUSTOMERS)
    for number, (changes, message) in enumerate(mistakes):
        words = psi(**{"job_id": f"job-{number}"} | changes)
        assert message in alice.run(*words, status=1).err

    alice.run(*psi("sound"))
    assert [job["job_id"] for job in bob.json("job", "ls")] == ["sound"]
