"""The log, as `tail -F` sees it."""

import datetime
import json
import re
import signal

from harness import wait_for
from scenario import CUSTOMERS, MEMBERS, await_idle, psi
from wire_peer import WirePeer, read_invitation

LINE = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z) (DEBUG|INFO |WARN |ERROR) (\w+)"
    r"( job=\S+)?( task=\S+)?( peer=\S+)?: .+"
)


def run_a_job(alice, bob):
    invitation = alice.invite("bob")
    bob.run("peer", "join", invitation)
    alice.add("customers", CUSTOMERS)
    bob.add("members", MEMBERS)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    alice.run(*psi())
    await_idle(alice, bob)
    return invitation


def test_both_processes_write_whole_lines_in_utc_to_both_places(new_node, bob):
    alice = new_node(env={"TZ": "Asia/Tokyo"}).start()
    run_a_job(alice, bob)
    alice.stop()
    lines = [LINE.fullmatch(line) for line in alice.log().splitlines()]

    assert all(lines), alice.log()
    assert alice.stdout.read_text() == alice.log()
    assert {"node", "agent", "datamesh", "scheduler", "controller"} <= {line[3] for line in lines}
    assert "agent job=job-1 task=psi peer=bob: started engine psi" in alice.log()
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(lines[0][1])
    assert datetime.timedelta(0) <= age < datetime.timedelta(hours=1)


def test_json_lines_carry_the_same_fields(new_node, bob):
    alice = new_node("alice", "--log-format=json").start()
    run_a_job(alice, bob)
    alice.stop()
    events = [json.loads(line) for line in alice.log().splitlines()]

    assert all({"time", "level", "module", "message"} <= event.keys() for event in events)
    [reserved] = [event for event in events if event["message"] == "reserved at alice"]
    assert (reserved["module"], reserved["job"], reserved["task"]) == ("scheduler", "job-1", "psi")


def test_no_key_token_or_row_reaches_any_log(new_node):
    nodes = [new_node(name, "--log-level=debug").start() for name in ("alice", "bob")]
    invitation = run_a_job(*nodes)
    nodes[0].run("data", "add", "bad", "-", stdin=b'id,note\nk-7,"secret cell\n', status=1)
    secrets = [invitation, read_invitation(invitation)["secret"], "k-7", "k-9", "secret cell"]
    for node in nodes:
        node.stop()
        keys = (node.root / "var/certs").glob("*.key")
        secrets += [node.token, *(key.read_text().splitlines()[2] for key in keys)]

    logs = [path for node in nodes for path in (node.root / "var/logs").rglob("*.log")]
    assert len(logs) == 4
    assert not [secret for secret in secrets for path in logs if secret in path.read_text()]


def test_a_peers_text_cannot_forge_a_line(alice, bob, paired, tmp_path):
    forged = "\n2030-01-01T00:00:00.000Z ERROR node: forged\r\x1b[2J"
    stranger = WirePeer(tmp_path, forged)
    stranger.ask_for_channel(alice)
    stranger.close()
    command = alice.begin(*psi())
    bob.await_job("job-1", "AwaitingApproval")
    bob.run("job", "reject", "job-1", "--reason", forged)
    shown = alice.finish(command, status=1).err + alice.run("job", "show", "job-1").out
    alice.stop()

    assert alice.log().count("\\n2030-01-01T00:00:00.000Z ERROR node: forged") == 2
    for text in (alice.log(), shown):
        assert "forged" in text
        assert not re.search("^2030|[\r\x1b]", text, re.M)


def test_sighup_reads_the_level_again_in_both_processes(new_node, bob):
    alice = new_node(config="logLevel: error\n").start()
    config = alice.root / "etc/sotto.yaml"
    config.write_text("logLevel: nonsense\n")
    alice.process.send_signal(signal.SIGHUP)
    alice.await_log("keeping the log level")
    assert " INFO " not in alice.log()

    config.write_text("logLevel: info\n")
    alice.process.send_signal(signal.SIGHUP)
    alice.await_log("read the log level again")
    bob.run("peer", "join", alice.invite("bob"))
    alice.await_log("domainroute peer=bob: link is up")


def test_the_file_is_rotated_by_size(new_node):
    node = new_node(config="logrotate: {maxFiles: 2, maxFileSizeMB: 1}\n")
    logs = node.root / "var/logs"
    logs.mkdir(parents=True)
    (logs / "sotto.log").write_text("an old line\n" * (2**20 // 12 - 20))
    node.start()
    wait_for((logs / "sotto.log.1").exists, "a rotation")
    node.stop()

    rotated = (logs / "sotto.log.1").read_text()
    assert len(rotated) <= 2**20
    assert rotated.replace("an old line\n", "") + node.log() == node.stdout.read_text()
