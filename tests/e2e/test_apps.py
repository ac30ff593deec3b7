"""Host apps: defining them, and what their commands are given."""

import json
from pathlib import Path

from harness import csv_rows
from jobs import add_app, app, await_clean, await_failure, await_state, job, submit, task
from scenario import CUSTOMERS, MEMBERS, only_in_process

ETC = Path(__file__).parents[2] / "etc"


def party(domain, inputs=(), outputs=()):
    tables = {"inputs": inputs, "outputs": outputs}
    return {"domain_id": domain} | {k: [{"table": t} for t in v] for k, v in tables.items()}


@only_in_process
def test_an_app_is_added_listed_shown_replaced_and_removed(alice):
    first, second = (app("say", "echo", word) for word in ("first", "second"))
    add_app(alice, first)
    listed = {each["name"]: each["built_in"] for each in alice.json("app", "ls")}
    shown = alice.json("app", "show", "say")
    assert listed == {"psi": True, "say": False}
    assert shown["digest"] in alice.run("app", "show", "say").out

    refused = alice.run("app", "add", "-", stdin=json.dumps(second).encode(), status=1)
    assert refused.err.count("--replace") == 1
    assert alice.json("app", "show", "say") == shown
    add_app(alice, second, "--replace")
    alice.stop()
    alice.start()
    assert alice.json("app", "show", "say")["digest"] != shown["digest"]
    submit(alice, job(task("t", "alice", app_image="say")), "--wait")
    assert alice.run("job", "logs", "job-1").out == "second\n"

    assert alice.run("app", "rm", "say").out == "Removed app say.\n"
    assert "there is no app say" in alice.run("app", "show", "say", status=1).err
    assert "built in" in alice.run("app", "rm", "psi", status=1).err
    assert [each["name"] for each in alice.json("app", "ls")] == ["psi"]


@only_in_process
def test_a_replica_gets_its_own_environment_and_none_of_the_nodes(new_node):
    alice = new_node(env={"NODE_ONLY": "private"}).start()
    alice.add("customers", CUSTOMERS)
    alice.add("other", MEMBERS)
    script = 'env; echo "tables=$(ls "$SOTTO_INPUTS")"; echo "config=$(cat "$SOTTO_TASK_CONFIG")"'
    add_app(alice, app("look", "sh", "-c", script, env={"COLOUR": "a b", "SOTTO_JOB": "other"}))
    fields = {"app_image": "look", "task_id": "mine", "task_input_config": {"rounds": 3}}
    submit(alice, job(task("t", party("alice", ["customers"]), **fields)), "--wait")
    seen = dict(line.split("=", 1) for line in alice.run("job", "logs", "job-1").out.splitlines())

    expected = {"KUSCIA_DOMAIN_ID": "alice", "TASK_ID": "mine", "COLOUR": "a b"}
    expected |= {"SOTTO_JOB": "job-1", "SOTTO_TASK": "t", "SOTTO_ATTEMPT": "1", "SOTTO_ROLE": ""}
    expected |= {"SOTTO_REPLICA": "0", "SOTTO_REPLICAS": "1", "tables": "customers"}
    assert {name: seen[name] for name in expected} == expected
    assert json.loads(seen["config"]) == {"rounds": 3}
    assert seen["PWD"] == seen["HOME"] == seen["TMPDIR"] == str(Path(seen["SOTTO_OUTPUTS"]).parent)
    assert "NODE_ONLY" not in seen
    await_clean(alice)


def test_tables_pass_from_task_to_task_and_stay_with_their_party(pair):
    alice, bob = pair
    alice.add("numbers", [["n"], ["1"], ["2"]])
    bob.add("numbers", [["n"], ["7"]])
    script = """sed '2,$s/^[0-9]*/&0/' "$SOTTO_INPUTS"/* > "$SOTTO_OUTPUTS/$SOTTO_TASK" """
    for node in pair:
        add_app(node, app("times-ten", "sh", "-c", script))

    def step(alias, source, **fields):
        parties = [party(domain, [source], [alias]) for domain in ("alice", "bob")]
        return task(alias, *parties, app_image="times-ten", **fields)

    submit(alice, job(step("tens", "numbers"), step("hundreds", "tens", dependencies=["tens"])))
    await_state(pair, "AwaitingApproval")  # it reads a table, so the setting does not let it run
    bob.run("job", "approve", "job-1")

    await_state(pair, "Succeeded")
    assert csv_rows(alice.run("data", "get", "hundreds").stdout) == [["n"], ["100"], ["200"]]
    assert csv_rows(bob.run("data", "get", "hundreds").stdout) == [["n"], ["700"]]
    assert csv_rows(bob.run("data", "get", "numbers").stdout) == [["n"], ["7"]]
    await_clean(*pair)


@only_in_process
def test_a_command_that_goes_wrong_is_explained_and_leaves_no_table(alice):
    write = 'printf "%s" > "$SOTTO_OUTPUTS/result"'
    cases = [
        (["no-such-program"], "engine_failed", '"no-such-program" is not found'),
        (["sh", "-c", write % "n\\n1\\n" + "; exit 3"], "engine_failed", "exited with status 3"),
        (["true"], "output_failed", "did not write its output table result"),
        (["sh", "-c", write % "a,b\\n1,2,3\\n"], "output_failed", "outputs/result"),
    ]
    for number, (command, cause, text) in enumerate(cases):
        add_app(alice, app("faulty", *command), "--replace")
        request = job(task("t", party("alice", outputs=["result"]), app_image="faulty"))
        done = submit(alice, request, "--wait", f"--job-id=job-{number}", status=1)

        assert f"({cause})" in done.err
        assert text in done.err
    assert alice.json("data", "ls") == []
    await_clean(alice)


@only_in_process
def test_a_grant_is_for_the_app_as_it_was_defined(pair, stage):
    alice, bob = pair
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=puppet")
    reading = task("t", "alice", party("bob", ["members"]))
    submit(alice, job(reading), "--wait")

    add_app(bob, app("puppet", "true"), "--replace")
    submit(alice, job(reading, job_id="job-2"))
    await_state(pair, "AwaitingApproval", "job-2")
    add_app(bob, stage.app, "--replace")
    await_state(pair, "Succeeded", "job-2")


@only_in_process
def test_an_app_that_changes_after_consent_does_not_run(pair, stage):
    alice, bob = pair
    stage.hold()
    submit(alice, job(task("first", "alice"), task("second", "bob", dependencies=["first"])))
    stage.await_starts(1)
    add_app(bob, app("puppet", "true"), "--replace")
    stage.release()

    await_failure(pair, "bob", "app_missing")
    assert "has changed since the job was allowed" in bob.run("job", "show", "job-1").out


@only_in_process
def test_the_samples_run_as_their_comments_say(new_parties):
    alice, bob = nodes = new_parties("alice", "bob", config=None)
    for node in nodes:
        node.run("app", "add", ETC / "apps/hello.yaml")
    specs = []
    for name in ("hello.yaml", "hello.json"):
        job_id = alice.run("job", "submit", ETC / "jobs" / name).out.strip()
        bob.await_job(job_id, "AwaitingApproval")
        bob.run("job", "approve", job_id)
        alice.run("job", "watch", job_id)

        for node in nodes:
            lines = node.run("job", "logs", job_id).out.splitlines()
            assert [line for line in lines if line.startswith("hello")] == [
                f"hello from {node.domain}, task {alias}"
                for alias in ("greet", f"{node.domain}-alone", "part")
            ]
        specs.append(alice.job(job_id)["spec"]["tasks"])
    assert specs[0] == specs[1]
