"""The tutorial's engine, with the files under etc/, among three nodes."""

import os
from pathlib import Path

import manual
import pytest
from harness import csv_rows
from jobs import add_app, await_clean, await_failure, await_state, job, join, submit, task
from scenario import only_in_process

ETC = Path(__file__).parents[2] / "etc"
IMPATIENT = "serviceWaitSeconds: 1\n"
pytestmark = only_in_process


@pytest.fixture
def banks(new_node):
    engines = str(ETC / "engines")
    env = {"PATH": f"{engines}:{os.environ['PATH']}"}
    nodes = [
        new_node(domain, "--sandbox-read-only", engines, env=env, config=IMPATIENT).start()
        for domain in ("alice", "bob", "carol")
    ]
    for node in nodes:
        assert node.run("app", "add", ETC / "apps/secure-sum.yaml").err == ""
    for host, guest in ((0, 1), (0, 2), (1, 2)):
        join(nodes[host], nodes[guest])
    return nodes


def give(nodes, *amounts):
    for node, own in zip(nodes, amounts, strict=True):
        node.add("losses", [["case", "amount"], *enumerate(own)])
        if node.domain != "alice":
            node.run("data", "grant", "losses", "--to=alice", "--app=secure-sum")


@pytest.mark.parametrize(
    "amounts",
    [([1200, 34], [2**63 - 1, 2**63 - 1, -7], []), ([-50001], [20002], [3, 10004])],
)
def test_every_party_learns_the_total(banks, amounts):
    give(banks, *amounts)

    banks[0].run("job", "submit", ETC / "jobs/secure-sum.yaml", "--job-id=job-1", "--wait")

    await_state(banks, "Succeeded")
    for node in banks:
        total = csv_rows(node.run("data", "get", "total").stdout)
        assert total == [["total"], [str(sum(map(sum, amounts)))]]
    await_clean(*banks)


def test_a_party_may_be_slower_than_the_gateways_wait(banks):
    slow = banks[2].json("app", "show", "secure-sum")["definition"]
    [container] = slow["deploy_templates"][0]["containers"]
    container["command"][:0] = ["sh", "-c", 'sleep 1.5; exec "$@"', "sh"]
    add_app(banks[2], slow, "--replace")
    give(banks, [1], [2], [3])

    banks[0].run("job", "submit", ETC / "jobs/secure-sum.yaml", "--wait")

    assert banks[0].run("data", "get", "total").out == "total\n6\n"


def test_a_bad_cell_is_placed_for_its_owner_and_quoted_to_nobody(banks):
    give(banks, [1], [2, "12.5 million"], [3])

    banks[0].run("job", "submit", ETC / "jobs/secure-sum.yaml", "--job-id=job-1")

    await_failure(banks, "bob", "engine_failed")
    logs = [node.run("job", "logs", "job-1").out for node in banks]
    assert "losses, line 3: expected a 64-bit whole number" in logs[1]
    assert "million" not in "".join(logs)
    assert [len(node.json("data", "ls")) for node in banks] == [1, 1, 1]


def test_two_parties_are_too_few(banks):
    give(banks, [1], [2], [3])
    parties = [{"domain_id": name, "inputs": [{"table": "losses"}]} for name in ("alice", "bob")]
    pair = task("sum", *parties, app_image="secure-sum", task_input_config={"output": "total"})

    submit(banks[0], job(pair), "--wait", status=1)

    logs = "".join(node.run("job", "logs", "job-1").out for node in banks[:2])
    assert "it takes three parties" in logs


def test_the_tutorials_commands_work(tmp_path, controllers_mode):
    """They use fixed ports, so they get a network of their own."""
    script = "".join(manual.blocks("Run it"))
    env = {"TMPDIR": tmp_path, "SOTTO_CONTROLLERS_MODE": controllers_mode}

    assert "total\n7000\n" in manual.shell(
        script, cwd=manual.TOP, env=env, prefix=manual.OWN_NETWORK
    )
