"""`sotto support-bundle`: what it holds, and what it must not."""

import base64
import json
import re

from harness import csv_bytes, sotto
from jobs import add_app, app, job, submit, task
from lites import files_with
from manual import blocks, shell
from scenario import only_in_process, psi
from test_backup import members

pytestmark = only_in_process

MIB = 1 << 20


def bundle_of(node, *flags):
    files = members(node.run("support-bundle", "-", *flags).stdout)
    return {name.removeprefix("sotto-support/"): data.decode() for name, data in files.items()}


def encodings(secret):
    """As it is, in hexadecimal, and in either base64 from each of the three alignments."""
    yield from (secret, secret.hex().encode(), secret.hex().upper().encode())
    for encode in base64.b64encode, base64.urlsafe_b64encode:
        for skipped in range(3):
            yield encode(secret[skipped:])[:-4]


def secrets_of_keys(node):
    for key in (node.root / "var/certs").glob("*.key"):
        lines = key.read_bytes().splitlines()[1:-1]
        # In PKCS #8, the 32 bytes of a P-256 key follow 36 that are the same in all.
        yield from (lines[1], base64.b64decode(b"".join(lines))[36:68])


def secrets_of_invitation(line):
    payload = line.partition(".")[2]
    secret = json.loads(base64.urlsafe_b64decode(payload + "=="))["secret"]
    return [payload.encode(), secret.encode(), bytes.fromhex(secret)]


def test_it_holds_no_key_token_or_data(alice, new_node, tmp_path):
    invitation = alice.invite("bob")
    config = f"# password: planted-in-a-comment\nlogLevel: debug\njoin: {invitation}\n"
    bob = new_node("bob", "--lite-deploy-token", invitation, config=config).start()
    bob.await_link("alice")
    unused = bob.invite("carol")
    bob.run("config", "set", "password", "-", stdin=b"planted-config-value")
    alice.add("customers", [["id"], ["planted-shared-key"]])
    bob.add("members", [["uid", "note"], ["planted-shared-key", "planted-cell"]])
    ragged = csv_bytes([["a", "b"], ["planted-ragged-row"]])
    bob.run("data", "add", "ragged", "-", stdin=ragged, status=1)
    bob.run("data", "grant", "members", "--to=alice", "--app=psi")
    alice.run(*psi())
    script = 'echo planted-engine-output; echo "$WORD" >&2; exit 3'
    add_app(bob, app("loud", "sh", "-c", script, env={"WORD": "planted-app-variable"}))
    loud = task("t", "bob", app_image="loud", task_input_config="planted-job-config")
    submit(bob, job(loud, job_id="loud"), "--wait", status=1)
    bob.run("job", "cancel", "loud", "--reason", f"pasted {unused} and {bob.token}")
    bob.await_log("pasted")
    assert files_with(bob, "planted-engine-output") and files_with(bob, "planted-job-config")

    [script] = blocks("Asking for support")
    assert "status.json" in shell(script, cwd=tmp_path, env={"SOTTO_ROOT": bob.root})
    running = bundle_of(bob)
    bob.stop()
    down = bundle_of(bob)
    (bob.root / "etc/sotto.yaml").write_text("mode: autonomy\nlogLevel: planted-by-mistake\n")
    broken = bundle_of(bob)

    secrets = [b"planted-", bob.token.encode(), bytes.fromhex(bob.token), *secrets_of_keys(bob)]
    secrets += secrets_of_invitation(invitation) + secrets_of_invitation(unused)
    everything = "".join(text for files in (running, down, broken) for text in files.values())
    for archive in (tmp_path / "support.tar").read_bytes(), everything.encode():
        assert [form for each in secrets for form in encodings(each) if form in archive] == []

    assert json.loads(running["status.json"])["peers"][0]["domain"] == "alice"
    assert "sotto_ready 1" in running["metrics.txt"] and running["notes.txt"] == ""
    assert "liteDeployToken: (redacted)\n" in running["settings.yaml"]
    for files in running, down:
        assert "logLevel: debug\n" in files["settings.yaml"]
        assert "join: (redacted)\n" in files["settings.yaml"]
        assert "job=loud" in files["sotto.log"]
        assert sotto("version").out in files["system.txt"]
    assert "no node is running" in down["notes.txt"] and "status.json" not in down
    assert "etc/sotto.yaml:2" in broken["notes.txt"]


def test_it_takes_the_newest_of_a_long_log(new_node, tmp_path):
    node = new_node()
    node.stderr.touch()
    (node.root / "var/logs").mkdir(parents=True)
    for name in "sotto.log", "sotto.log.1", "sotto.log.2":
        (node.root / "var/logs" / name).write_text(f"{name:99}\n" * (10 * MIB // 100) + "end\n")

    node.run("support-bundle", cwd=tmp_path)
    files = bundle_of(node)

    [archive] = tmp_path.glob("*.tar")
    assert re.fullmatch(r"sotto-support-\d{8}T\d{6}Z\.tar", archive.name)
    assert 15 * MIB < archive.stat().st_size < 17 * MIB
    assert files["sotto.log"] == node.log() and "sotto.log.2" not in files
    assert files["sotto.log.1"].startswith("sotto.log.1 ") and files["sotto.log.1"].endswith(
        "end\n"
    )
    assert "cut to its last 16 MiB" in files["notes.txt"]
