"""`sotto backup` and `sotto restore`: the archive, and what is refused."""

import gzip
import hashlib
import io
import json
import os
import signal
import sqlite3
import stat
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest
from harness import SOTTO, csv_bytes, csv_rows, sotto, wait_for
from images import Builder
from manual import blocks, shell
from scenario import MEMBERS, only_in_process

pytestmark = only_in_process

MANIFEST, STORE, SUMS = "sotto-backup.json", "var/store/sotto.db", "SHA256SUMS"


def big_table(mark):
    """More than a pipe holds."""
    return [["id"], *([f"{mark}-{n}"] for n in range(40_000))]


def members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def pack(files, *, resum=True):
    """An archive, whose digests are right unless told otherwise. A text is a link's target."""
    listed = {name: data for name, data in files.items() if name != SUMS}
    sums = [
        f"{hashlib.sha256(data).hexdigest()}  {name}\n"
        for name, data in listed.items()
        if isinstance(data, bytes)
    ]
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, data in (listed | {SUMS: "".join(sums).encode()} if resum else files).items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, bytes):
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
            else:
                entry.type, entry.linkname = tarfile.SYMTYPE, data
                tar.addfile(entry)
    return out.getvalue()


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_manuals_commands(new_node, tmp_path):
    alice = new_node(config="# ours\nlogLevel: debug\n").start()
    longest = "t" * 63
    alice.add(longest, MEMBERS)
    alice.run("config", "set", "password", "-", stdin=b"tiger-lily")
    (tmp_path / "alice.tar").touch(0o644)
    [backing_up], [opening] = blocks("Backing up"), blocks("Inside a backup")
    encrypting, decrypting = blocks("Encrypting a backup")

    said = shell(backing_up + opening + encrypting, cwd=tmp_path, env={"SOTTO_ROOT": alice.root})

    assert stat.S_IMODE((tmp_path / "alice.tar").stat().st_mode) == 0o600
    assert "var/certs/domain.key: OK" in said and f"{STORE}: OK" in said
    assert b"PRIVATE KEY" not in (tmp_path / "alice.tar.age").read_bytes()
    fingerprint = alice.status()["fingerprint"]
    alice.stop()
    for script in decrypting, *blocks("Restoring"):
        again = new_node()
        shell(script, cwd=tmp_path, env={"SOTTO_ROOT": again.root})
        assert sorted(path.name for path in again.root.iterdir()) == ["etc", "var"]
        assert (again.root / "etc/sotto.yaml").read_text() == "# ours\nlogLevel: debug\n"
        assert stat.S_IMODE((again.root / "var/certs/domain.key").stat().st_mode) == 0o600
        assert not [p for p in again.root.rglob("*") if p.is_file() and p.stat().st_mode & 0o077]
        assert (again.start().status()["fingerprint"], again.token) == (fingerprint, alice.token)
        assert csv_rows(again.run("data", "get", longest).stdout) == MEMBERS
        assert again.post("/api/v1/config/query", {"key": "password"})["value"] == "tiger-lily"


def test_a_stalled_backup_holds_nothing_up_and_keeps_its_moment(alice, new_node):
    for name in "abc":
        alice.add(name, big_table(name))
    backup = alice.begin("backup", "-", bufsize=0)
    first = backup.stdout.read(1)
    for name in "ab":
        alice.add(name, MEMBERS, "--replace")
    alice.run("data", "rm", "c")
    alice.add("d", MEMBERS)
    wait_for(lambda: len(alice.data_files()) == 3, "the old files to go")

    again = new_node()
    again.run("restore", "-", stdin=gzip.compress(first + alice.finish(backup).stdout, 1))

    assert [table["table"] for table in again.start().json("data", "ls")] == list("abc")
    for name in "abc":
        assert again.run("data", "get", name).stdout == csv_bytes(big_table(name))


def test_backups_are_whole_while_tables_are_replaced(alice, tmp_path):
    done = threading.Event()

    def replace():
        with alice.connect() as connection:
            for count in range(10**9):
                params = json.dumps({"table": f"t{count % 3}", "replace": True})
                headers = {"Token": alice.token, "Sotto-Params": params}
                connection.request("POST", "/sotto/v1/data/upload", f"id\nk{count}\n", headers)
                connection.getresponse().read()
                if done.is_set():
                    return

    replacer = threading.Thread(target=replace)
    replacer.start()
    try:
        wait_for(lambda: "replaced table" in alice.log(), "a replacement")
        archives = [alice.run("backup", "-").stdout for _ in range(5)]
    finally:
        done.set()
        replacer.join()
    for number, archive in enumerate(archives):
        restored = sotto("restore", "-", "--root", tmp_path / str(number), stdin=archive)
        assert "with 3 tables" in restored.out


def test_more_tables_than_descriptors(alice):
    for number in range(10):
        alice.add(f"t{number}", MEMBERS)

    limited = ["-c", 'ulimit -n 36; exec "$@"', "bash", SOTTO]
    done = sotto(*limited, "backup", "-", "--root", alice.root, executable="bash")

    assert sum(name.endswith(".csv") for name in members(done.stdout)) == 10


def test_a_size_too_large_for_an_octal_header(alice):
    alice.add("huge", MEMBERS)
    [file] = (alice.root / "var/storage/data").iterdir()
    file.chmod(0o600)
    os.truncate(file, 9 << 30)

    with tarfile.open(fileobj=alice.begin("backup", "-").stdout, mode="r|") as tar:
        assert next(entry for entry in tar if entry.name.endswith(".csv")).size == 9 << 30
    file.unlink()


def test_a_backup_that_ends_early_leaves_nothing(alice, tmp_path):
    alice.add("big", big_table("k"))
    wait_for(lambda: not tree(alice.root / "var/storage/pending"), "the table's marker to go")
    before = tree(alice.root).keys()
    killed = alice.begin("backup", "-")
    killed.stdout.read(1)
    killed.kill()
    alice.finish(killed, -signal.SIGKILL)
    assert "No space left" in alice.run("backup", "/dev/full", status=1).err
    assert tree(alice.root).keys() == before

    (tmp_path / "out").mkdir()
    (tmp_path / "out/old.tar").write_text("the last good one")
    [file] = (alice.root / "var/storage/data").iterdir()
    file.chmod(0o600)
    file.write_text("id\nrotten\n")
    assert "table big is damaged" in alice.run("backup", tmp_path / "out/old.tar", status=1).err
    file.unlink()
    assert "is gone" in alice.run("backup", tmp_path / "out/new.tar", status=1).err
    assert tree(tmp_path / "out") == {tmp_path / "out/old.tar": b"the last good one"}


def test_a_stopped_node_is_backed_up_and_left_as_it_was(new_node, tmp_path):
    (tmp_path / "elsewhere.yaml").write_text("logLevel: debug\n")
    alice = new_node().start("--config", tmp_path / "elsewhere.yaml")
    assert members(alice.run("backup", "-").stdout)["etc/sotto.yaml"] == b"logLevel: debug\n"
    alice.stop()
    before = tree(alice.root)

    archive = alice.run("backup", "-", "--config", tmp_path / "elsewhere.yaml").stdout

    assert tree(alice.root) == before
    prepared = new_node(config="logLevel: warn\n")
    assert "etc/sotto.yaml.restored" in prepared.run("restore", "-", stdin=archive).out
    assert (prepared.root / "etc/sotto.yaml").read_text() == "logLevel: warn\n"
    assert "holds no node" in sotto("backup", "-", "--root", tmp_path, status=1).err
    prepared.start()


def test_images_must_be_loaded_again(alice, new_node, tmp_path):
    builder = Builder(tmp_path)
    with builder.layer("scratch", "engine:1") as root:
        (root / "file").touch()
    image = builder.save("engine:1", "docker-archive")
    alice.run("image", "load", image)

    backup, again = alice.run("backup", "-"), new_node()

    assert "engine:1" in backup.err
    assert "again: engine:1" in again.run("restore", "-", stdin=backup.stdout).out
    assert again.start().json("image", "ls") == []
    again.run("image", "load", image)


def changed_store(data, sql, tmp_path):
    (tmp_path / "changed.db").write_bytes(data)
    database = sqlite3.connect(tmp_path / "changed.db")
    database.executescript(sql)
    database.close()
    return (tmp_path / "changed.db").read_bytes()


def bad_archives(good, tmp_path):
    files = members(good)
    [table] = [name for name in files if name.endswith(".csv")]

    def manifest(**changes):
        return files | {MANIFEST: json.dumps(json.loads(files[MANIFEST]) | changes).encode()}

    def without(name):
        return {key: data for key, data in files.items() if key != name}

    def store(sql):
        return pack(files | {STORE: changed_store(files[STORE], sql, tmp_path)})

    yield b"", "it is no backup"
    yield b"id,name\n" * 500, "not a tar archive"
    yield pack(without(MANIFEST)), "it is no backup"
    for length in 700, len(good) // 2, good.rindex(SUMS.encode()), len(good) - 1:
        yield good[:length], "cut short"
    for name in MANIFEST, "var/certs/domain.key", STORE, table:
        at = good.index(files[name]) + len(files[name]) - 3
        yield good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :], f"damaged: {name} is not"
    yield pack(without(table), resum=False), "lacks files"
    yield pack(without(table)), "lacks the content of table members"
    yield pack(without("var/certs/domain.key")), "lacks var/certs/domain.key"
    yield pack(files | {"var/certs/late": b""}, resum=False), "goes on after"
    yield pack(manifest(format=2, version="9.0")), "restore it with sotto 9.0"
    yield pack(manifest(store_format=999)), "a newer release"
    yield store("PRAGMA user_version = 999"), "a newer release"
    yield store("UPDATE documents SET body = '{' WHERE kind = 'table'"), "table members is no JSON"
    history = """INSERT INTO documents (kind, id, parent, live, revision, body) VALUES
        ('job', 'j', '', 0, 1, '{"state": "Failed"}'),
        ('history', 'j', '', 0, 1, '{"parts": [{"kine": "order", "id": "j/a", "body": {}}]}')"""
    yield store(history), "job j is damaged"
    yield pack(files | {STORE: b""}), "is empty"
    for name in "../out", f"{tmp_path}/place/out", "var/certs/../../../../out", "var/run/lock":
        yield pack(files | {name: b"x"}), "has no place in a backup"
    yield pack(files | {"var/certs/link": str(tmp_path)}), "is not a regular file"


def test_a_bad_backup_is_refused_and_the_root_left_as_it_was(alice, tmp_path):
    alice.add("members", MEMBERS)
    good = alice.run("backup", "-").stdout
    place = tmp_path / "place"
    (place / "volume/lost+found").mkdir(parents=True)
    before = tree(place)

    for number, (archive, message) in enumerate(bad_archives(good, tmp_path)):
        root = place / ("volume" if number % 2 else "new/root")
        assert message in sotto("restore", "-", "--root", root, stdin=archive, status=1).err
        assert tree(place) == before, message
    sotto("restore", "-", "--root", place / "volume", stdin=pack(members(good)))


def test_sql_that_a_store_brings_is_not_run(alice, tmp_path):
    files = members(alice.run("backup", "-").stdout)
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT max(x) FROM n"

    for status, sql in enumerate(
        [
            f"CREATE TRIGGER stall AFTER UPDATE ON clock BEGIN {endless}; END",
            f"DROP TABLE clock; CREATE VIEW clock (revision) AS {endless}",
        ]
    ):
        archive = pack(files | {STORE: changed_store(files[STORE], sql, tmp_path)})
        done = sotto("restore", "-", "--root", tmp_path / str(status), stdin=archive, status=status)
    assert "its store: " in done.err


def test_a_root_that_is_taken_is_refused(alice, new_node):
    alice.add("big", big_table("k"))
    archive = alice.run("backup", "-").stdout
    assert "a node is running" in alice.run("restore", "-", stdin=archive, status=1).err
    alice.stop()
    before = tree(alice.root)
    assert "already holds a node" in alice.run("restore", "-", stdin=archive, status=1).err
    assert tree(alice.root) == before

    again = new_node()
    slow = again.begin("restore", "-", stdin=subprocess.PIPE)
    wait_for((again.root / ".restoring").exists, "the restore to begin")
    assert "another restore" in again.run("restore", "-", stdin=archive, status=1).err
    slow.kill()
    again.finish(slow, -signal.SIGKILL)
    again.run("restore", "-", stdin=archive)
    assert [path.name for path in again.root.iterdir()] == ["var"]
    again.start()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can restore for another user")
def test_root_restores_as_the_owner_of_the_folder(alice):
    with tempfile.TemporaryDirectory() as theirs:
        os.chown(theirs, 65534, 65534)

        sotto("restore", "-", "--root", theirs, stdin=alice.run("backup", "-").stdout)

        assert {path.stat().st_uid for path in Path(theirs).rglob("*")} == {65534}
