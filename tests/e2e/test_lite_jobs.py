"""Jobs among a master's lites: apps, submission, consent and the owners' orders."""

import json

import pytest
from harness import wait_for
from jobs import add_app, app, job, submit, task
from lites import Site, await_engines_gone, await_removal, await_state, files_with
from scenario import CUSTOMERS, only_with_child

pytestmark = only_with_child

BOTH = job(task("work", "alice", "bob"))


@pytest.fixture
def site(new_node, stage):
    return Site(new_node, stage)


@pytest.fixture
def trio(site):
    return site.master, site.enrol("alice"), site.enrol("bob")


def app_names(node):
    return {item["name"] for item in node.json("app", "ls")}


def reading(domain, table="customers"):
    return {"domain_id": domain, "inputs": [{"table": table}]}


def test_apps_come_from_the_master(site, trio):
    hub, alice, bob = trio
    request = job(task("say", "alice", "bob", app_image="echo"))

    for word, flags in (("first", []), ("second", ["--replace"])):
        add_app(hub, app("echo", "echo", word), *flags)
        submit(alice, request | {"job_id": word}, "--wait")
        for lite in (alice, bob):
            assert lite.run("job", "logs", word).out == f"{word}\n"
    assert "second" in site.enrol("carol").run("app", "show", "echo").out

    hub.run("app", "rm", "echo")
    submit(alice, request, "--wait", status=1)
    assert await_state("Failed", hub, alice)["cause"] == "app_missing"
    wait_for(lambda: all("echo" not in app_names(lite) for lite in site.lites), "the app to go")


def test_a_lite_cannot_define_apps(site):
    alice = site.enrol("alice")
    wait_for(lambda: "puppet" in app_names(alice), "the app")
    before = alice.json("app", "ls")

    for words, name in ((["add", "-"], "own"), (["add", "-", "--replace"], "puppet")):
        definition = json.dumps(app(name, "true")).encode()
        assert "master" in alice.run("app", *words, stdin=definition, status=1).err
    assert "master" in alice.run("app", "rm", "puppet", status=1).err
    assert alice.json("app", "ls") == before


def test_a_job_may_be_submitted_on_a_lite_a_worker_or_the_master(site, trio, stage):
    hub, alice, bob = trio
    worker = site.enrol("alice")

    for job_id, node, named, initiator, basis in (
        ("on-home", alice, {}, "alice", "ownership"),
        ("on-worker", worker, {}, "alice", "master"),
        ("on-master", hub, {}, "hub", "master"),
        ("in-her-name", hub, {"initiator": "alice"}, "alice", "master"),
    ):
        submit(node, BOTH | named | {"job_id": job_id}, "--wait")
        await_state("Succeeded", node, hub, alice, bob, job_id=job_id)
        assert bob.json("job", "show", job_id)["initiator"] == initiator
        assert [lite.job(job_id)["here"]["basis"] for lite in (alice, bob)] == [basis, "master"]
        ran = sorted(name for of, _, name, _ in stage.starts() if of == job_id)
        assert ran == ["alice.work.0", "bob.work.0"]
    site.await_rest()


def test_nobody_submits_in_a_name_that_is_not_theirs(site, trio):
    hub, alice, _ = trio
    site.pair("carol")

    for node, initiator in ((alice, "bob"), (alice, "hub"), (hub, "carol"), (hub, "nobody")):
        assert "initiator" in submit(node, BOTH | {"initiator": initiator}, status=1).err
    assert [node.json("job", "ls") for node in trio] == [[], [], []]


def test_only_the_homes_own_job_reads_its_tables_unasked(site, stage):
    hub, alice, worker = site.master, site.enrol("alice"), site.enrol("alice")
    alice.add("customers", CUSTOMERS)
    request = job(task("read", reading("alice")), initiator="alice")

    for job_id, node in (("by-master", hub), ("by-worker", worker)):
        submit(node, request | {"job_id": job_id})
        await_state("AwaitingApproval", node, alice, job_id=job_id)
        for verb in ("approve", "reject"):
            assert "only the lite that holds" in node.run("job", verb, job_id, status=1).err
    submit(hub, request | {"job_id": "as-master", "initiator": "hub"})
    await_state("AwaitingApproval", hub, alice, job_id="as-master")
    submit(alice, request | {"job_id": "own"}, "--wait")
    assert [of for of, *_ in stage.starts()] == ["own"]

    alice.run("job", "approve", "by-master")
    await_state("Succeeded", hub, alice, job_id="by-master")
    alice.run("data", "grant", "customers", "--to=alice", "--app=puppet")
    await_state("Succeeded", worker, alice, job_id="by-worker")
    submit(hub, request | {"job_id": "granted"}, "--wait")

    bases = [alice.job(of)["here"]["basis"] for of, *_ in stage.starts()]
    assert bases == ["ownership", "approval", "grant", "grant"]
    assert alice.job("as-master")["state"] == "AwaitingApproval"


def test_the_master_runs_nothing_and_holds_no_data(site):
    hub, alice, carol = site.master, site.enrol("alice"), site.pair("carol")

    for node in (hub, alice, carol):
        refusal = submit(node, job(task("work", "alice", "hub")), status=1).err
        assert "parties[1]" in refusal and "hub is a master, which runs no workload" in refusal
        assert node.json("job", "ls") == []
    for words in (
        ["add", "customers", "-"],
        ["ls"],
        ["get", "customers", "-"],
        ["grant", "customers", "--to=carol", "--app=psi"],
    ):
        assert "master" in hub.run("data", *words, stdin=b"id\n1\n", status=1).err
    assert hub.data_files() == []
    assert {"agent", "datamesh"}.isdisjoint(module["name"] for module in hub.status()["modules"])


def test_a_third_lite_learns_nothing_of_a_job(site, trio):
    hub, alice, bob = trio
    carol = site.enrol("carol")
    private = job(task("work", "alice", "bob", task_input_config="our-terms"), job_id="our-job")

    submit(alice, private, "--wait")
    # Whatever the master had for carol has reached her before this job's end does.
    submit(carol, job(task("work", "carol")), "--wait")

    assert [item["job_id"] for item in carol.json("job", "ls")] == ["job-1"]
    assert "there is no job" in carol.run("job", "stop", "our-job", status=1).err
    assert [item["node"] for item in carol.json("node", "ls")] == ["carol"]
    for text in ("our-job", "our-terms"):
        assert files_with(bob, text) and not files_with(carol, text)


def test_an_outside_peers_job_awaits_the_lites_own_verdict(site, stage):
    hub, alice, carol = site.master, site.enrol("alice"), site.pair("carol")
    request = job(task("work", "alice", "carol"))

    submit(carol, request)
    await_state("AwaitingApproval", carol, hub, alice)
    assert "awaits approval by alice" in carol.run("job", "show", "job-1").out
    hub.run("job", "approve", "job-1", status=1)
    alice.run("job", "reject", "job-1", "--reason", "not this quarter")
    failure = await_state("ApprovalReject", carol, hub, alice)
    assert failure == {"party": "alice", "reason": "not this quarter"}
    assert "not this quarter" in carol.run("job", "show", "job-1").out
    hub.run("job", "restart", "job-1", status=1)
    assert stage.starts() == []

    submit(carol, request | {"job_id": "job-2"})
    await_state("AwaitingApproval", alice, job_id="job-2")
    alice.run("job", "approve", "job-2")
    await_state("Succeeded", carol, hub, alice, job_id="job-2")
    site.await_rest(carol)


def test_one_lite_rejects_anothers_use_of_its_table(site, trio, stage):
    hub, alice, bob = trio
    bob.add("customers", CUSTOMERS)
    submit(alice, job(task("work", "alice", reading("bob"))))
    await_state("AwaitingApproval", *trio)

    for verb in ("stop", "restart"):
        hub.run("job", verb, "job-1")
    await_state("AwaitingApproval", *trio, attempt=2)
    alice.run("job", "approve", "job-1", status=1)
    bob.run("job", "reject", "job-1", "--reason", "ask legal first")

    failure = await_state("ApprovalReject", *trio, attempt=2)
    assert failure == {"party": "bob", "reason": "ask legal first"}
    assert stage.starts() == []


@pytest.mark.parametrize("who", ["hub", "alice", "bob"])
def test_stop_suspend_restart_and_cancel_reach_every_node(site, trio, stage, who):
    [node] = [node for node in trio if node.domain == who]
    stage.hold("work")
    submit(
        trio[1], job(task("first", "alice"), task("work", "alice", "bob", dependencies=["first"]))
    )

    for attempt, (verb, state, cause) in enumerate(
        (
            ("stop", "Failed", "stopped"),
            ("suspend", "Suspended", "suspended"),
            ("cancel", "Cancelled", "stopped"),
        ),
        start=1,
    ):
        starts = stage.await_starts(1 + 2 * attempt)
        await_state("Running", *trio, attempt=attempt)
        assert state in node.run("job", verb, "job-1", "--reason", verb, "--timeout=90s").out
        failure = await_state(state, *trio, attempt=attempt)
        assert failure == {"party": who, "cause": cause, "reason": verb}
        await_engines_gone(starts)
        node.run("job", "restart", "job-1", "--timeout=90s", status=int(verb == "cancel"))

    site.await_rest()
    assert [attempt for _, attempt, *_ in stage.starts()] == [1, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("running", [True, False])
def test_the_initiators_side_removes_a_job_everywhere(site, trio, stage, running):
    hub, alice, _ = trio
    if running:
        stage.hold()

    for done, node in enumerate((alice, hub)):
        submit(alice, BOTH)
        stage.await_starts(2 * done + 2)
        await_state("Running" if running else "Succeeded", *trio)
        assert "Removed" in node.run("job", "rm", "job-1", "--timeout=90s").out
        await_removal(*trio)
        site.await_rest()
    assert not any("refused a message" in node.log() for node in trio)


def test_another_party_that_removes_a_job_only_leaves_it(site, trio, stage):
    hub, alice, bob = trio
    stage.hold()
    submit(alice, BOTH)
    stage.await_starts(2)

    assert "Removed" in bob.run("job", "rm", "job-1", "--timeout=90s").out
    assert await_state("Cancelled", hub, alice)["party"] == "bob"
    site.await_rest()
    assert bob.json("job", "ls") == []


def test_the_master_halts_a_partners_job_for_its_lite(site, stage):
    hub, alice, carol = site.master, site.enrol("alice"), site.pair("carol")
    stage.hold()
    submit(carol, job(task("work", "alice", "carol")))
    await_state("AwaitingApproval", alice)
    alice.run("job", "approve", "job-1")
    stage.await_starts(2)

    hub.run("job", "stop", "job-1")
    assert await_state("Failed", carol, hub, alice)["cause"] == "stopped"
    hub.run("job", "restart", "job-1")
    await_state("AwaitingApproval", carol, hub, alice, attempt=2)
    carol.run("job", "rm", "job-1")
    await_removal(carol, hub, alice)
    site.await_rest(carol)


def test_a_partners_failure_shows_its_cause_and_not_its_log(trio, stage):
    hub, alice, bob = trio
    add_app(hub, app("leaky", "sh", "-c", "cat inputs/*; exit 3"))
    bob.add("customers", [["id"], ["a-private-cell"]])
    bob.run("data", "grant", "customers", "--to=alice", "--app=leaky")

    request = job(task("work", reading("bob"), app_image="leaky"))
    assert "engine_failed" in submit(alice, request, "--wait", status=1).err
    assert await_state("Failed", *trio) == {
        "party": "bob",
        "task": "work",
        "cause": "engine_failed",
    }
    assert "a-private-cell" in bob.run("job", "logs", "job-1").out
    assert not files_with(hub, "a-private-cell") and not files_with(alice, "a-private-cell")


def test_a_duplicate_id_leaves_nothing_on_the_lite(site, trio):
    hub, alice, bob = trio
    carol = site.pair("carol")
    submit(bob, job(task("work", "bob"), job_id="at-master"), "--wait")
    submit(carol, job(task("work", "carol"), job_id="at-partner"), "--wait")

    for job_id, why in (("at-master", "exists already"), ("at-partner", "carol has a job")):
        request = job(task("work", "alice", "carol"), job_id=job_id)
        assert why in submit(alice, request, status=1).err

    assert alice.json("job", "ls") == []
    assert [item["job_id"] for item in hub.json("job", "ls")] == ["at-master"]
    await_state("Succeeded", hub, bob, job_id="at-master")
    site.await_rest(carol)


def test_a_submit_says_that_the_master_is_down(trio):
    hub, alice, _ = trio
    hub.stop()
    alice.await_link("hub", "down")

    assert "the link to the master, hub, is down" in submit(alice, BOTH, status=1).err
    assert alice.json("job", "ls") == []

    hub.start_again()
    alice.await_link("hub")
    submit(alice, BOTH, "--wait")
