"""Tables and grants."""

import hashlib
import signal
import subprocess

import pytest
from harness import csv_bytes, wait_for
from scenario import CUSTOMERS, MEMBERS

LARGE = csv_bytes([["id", "text"], *([n, "x" * 100] for n in range(30_000))])


def test_a_table_comes_back_byte_for_byte_after_a_crash(alice, tmp_path):
    source = tmp_path / "a caf\udce9 file.csv"
    source.write_bytes(LARGE)
    assert "30,000 rows, with the columns id, text" in alice.run("data", "add", "t", source).out
    source.unlink()
    alice.stop(signal.SIGKILL)
    alice.start()

    assert alice.run("data", "get", "t").stdout == LARGE
    alice.run("data", "get", "t", source)
    assert source.read_bytes() == LARGE
    table = alice.json("data", "show", "t")
    assert (table["rows"], table["sha256"]) == (30_000, hashlib.sha256(LARGE).hexdigest())
    assert alice.json("data", "ls") == [table]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "stdin"),
        (b"id,name\n1,a\n2,b,c\n", "line 3"),
        (b'id,name\n1,"never closed\n2,b\n', "line 2"),
        (b"id,name\n1,caf\xe9\n", "UTF-8"),
    ],
)
def test_a_broken_file_is_refused_and_leaves_nothing(alice, content, message):
    assert message in alice.run("data", "add", "t", "-", stdin=content, status=1).err

    assert alice.json("data", "ls") == []
    wait_for(lambda: alice.data_files() == [], "the draft to go")


def test_a_name_is_taken_until_it_is_replaced_or_removed(alice):
    alice.add("t", CUSTOMERS)
    assert "--replace" in alice.run("data", "add", "t", "-", stdin=LARGE, status=1).err
    alice.run("data", "add", "t", "-", "--replace", stdin=b'id\n"', status=1)
    assert alice.run("data", "get", "t").stdout == csv_bytes(CUSTOMERS)

    alice.add("t", MEMBERS, "--replace")
    assert alice.run("data", "get", "t").stdout == csv_bytes(MEMBERS)
    wait_for(lambda: len(alice.data_files()) == 1, "the old content to go")
    alice.run("data", "rm", "t")
    wait_for(lambda: alice.data_files() == [], "the content to go")
    assert "there is no table t" in alice.run("data", "get", "t", status=1).err


@pytest.mark.parametrize("victim", ["command", "node"])
def test_an_upload_that_is_cut_short_adds_nothing(alice, victim):
    command = alice.begin("data", "add", "t", "-", stdin=subprocess.PIPE)
    command.stdin.write(LARGE)
    command.stdin.flush()
    wait_for(alice.data_files, "the upload to begin")
    if victim == "command":
        command.kill()
    else:
        alice.stop(signal.SIGKILL)
        alice.start()

    wait_for(lambda: alice.data_files() == [], "the draft to go")
    assert alice.json("data", "ls") == []


def test_a_failed_get_leaves_the_old_file_alone(alice, tmp_path):
    (tmp_path / "out").mkdir()
    target = tmp_path / "out/kept.csv"
    target.write_text("precious")
    target.chmod(0o600)
    alice.add("t", CUSTOMERS)
    [stored] = (alice.root / "var/storage/data").iterdir()
    stored.chmod(0o600)
    stored.write_bytes(stored.read_bytes()[:20])

    alice.run("data", "get", "t", target, status=1)
    assert [path.read_text() for path in target.parent.iterdir()] == ["precious"]
    alice.add("t", CUSTOMERS, "--replace")
    alice.run("data", "get", "t", "--out", target)
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (csv_bytes(CUSTOMERS), 0o600)


def test_a_list_runs_past_one_page(alice):
    with alice.connect() as connection:
        for number in range(205):
            headers = {"Token": alice.token, "Sotto-Params": f'{{"table": "t{number}"}}'}
            connection.request("POST", "/sotto/v1/data/upload", b"id\nk\n", headers)
            connection.getresponse().read()

    assert [table["table"] for table in alice.json("data", "ls")] == [f"t{n}" for n in range(205)]


def test_a_name_cannot_be_a_path(alice):
    assert "table name" in alice.run("data", "add", "../t", "-", status=2).err
    assert alice.post("/sotto/v1/data/download", {"table": "../t"})["status"]["code"] == 11100


def test_a_grant_is_checked_when_it_is_made(bob, paired):
    refused = [
        (["nothing", "--to=alice", "--app=psi"], 1, "there is no table nothing"),
        (["members", "--to=carol", "--app=psi"], 1, "carol is not a peer"),
        (["members", "--to=alice", "--app=spi"], 1, "there is no app spi"),
        (["members", "--to=alice"], 2, "needs --app"),
        (["members", "--to=alice", "--app=psi", "--columns=id"], 1, "diagnosis"),
        (["members", "--to=alice", "--app=psi", "--columns="], 2, "empty column name"),
        (["members", "--to=alice", "--app=psi", "--max-uses=0"], 2, "--max-uses"),
        (["members", "--to=alice", "--app=psi", "--expires=2999-02-30"], 2, "--expires"),
        (["members", "--to=alice", "--app=psi", "--expires=2001-01-01"], 2, "in the past"),
    ]
    for words, status, message in refused:
        assert message in bob.run("data", "grant", *words, status=status).err
    assert bob.json("data", "grants") == []


def test_grants_outlive_new_content_but_not_the_table(bob, granted):
    bob.add("members", MEMBERS[:2], "--replace")
    assert bob.json("data", "grants", "members") == [granted]

    bob.run("data", "rm", "members")
    bob.add("members", MEMBERS)
    assert bob.json("data", "grants") == []
