"""Help, usage errors and the demo."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import (
    PATIENCE_S,
    SOTTO,
    children_of,
    csv_bytes,
    csv_rows,
    environment,
    is_alive,
    sotto,
    wait_for,
)
from scenario import CUSTOMERS, EXPECTED, MEMBERS, only_with_child


def test_every_command_has_help():
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", sotto("--help").out, re.M)

    assert {"start", "demo", "psi", "peer join", "data grant", "job approve"} <= set(commands)
    for command in commands:
        text = sotto(*command.split(), "--help").out
        assert f"Usage: sotto {command}" in text
        assert "--root DIR" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Usage"),
        (["stauts"], "did you mean `sotto status`?"),
        (["data", "ad"], "did you mean `sotto data add`?"),
        (["peer"], "needs a command"),
        (["data", "add", "t"], "takes TABLE FILE|-"),
        (["psi", "--data=a", "--key=k", "--peer=p"], "needs --peer-data"),
        (["psi", "--key=a", "--key=b"], "--key is given twice"),
        (["status", "--json=yes"], "takes no value"),
        (["demo", "a.csv"], "two and --key"),
        (["engine", "psi"], "only a node starts an engine"),
    ],
)
def test_wrong_usage_exits_2(words, message):
    assert message in sotto(*words, status=2).err


@only_with_child
def test_the_root_comes_from_the_flag_or_the_variable_and_no_proxy_is_used(alice, tmp_path):
    env = {"SOTTO_ROOT": str(alice.root), "http_proxy": "http://127.0.0.1:1"}

    assert "alice is ready" in sotto("status", env=env).out
    assert "alice is ready" in sotto("--root", alice.root, "status").out
    assert str(tmp_path) in sotto("status", "--root", tmp_path, env=env, status=1).err


def test_the_demo_prints_an_intersection_and_cleans_up(tmp_path, controllers_mode):
    env = {"TMPDIR": str(tmp_path), "SOTTO_CONFIG": "/nonexistent.yaml"}
    done = sotto("demo", "--controllers-mode", controllers_mode, env=env)

    assert [row[0] for row in csv_rows(done.stdout)] == ["id", "C-1002", "C-1004", "C-1007"]
    assert list(tmp_path.iterdir()) == []


def test_the_demo_takes_an_ordinary_users_own_files(controllers_mode):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "a.csv").write_bytes(csv_bytes(CUSTOMERS))
        (folder / "b.csv").write_bytes(csv_bytes(MEMBERS))
        user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        words = "demo a.csv b.csv --key id --peer-key uid --out both.csv --controllers-mode"
        done = sotto(
            *words.split(),
            controllers_mode,
            executable=shutil.copy(SOTTO, folder),
            env={"TMPDIR": name},
            cwd=folder,
            **user,
        )

        assert done.out == ""
        assert csv_rows((folder / "both.csv").read_bytes()) == EXPECTED


def test_the_demo_names_the_file_that_lacks_the_key(tmp_path):
    (tmp_path / "a.csv").write_bytes(csv_bytes(CUSTOMERS))
    (tmp_path / "b.csv").write_bytes(csv_bytes(MEMBERS))
    done = sotto("demo", "a.csv", "b.csv", "--key=id", cwd=tmp_path, status=1)

    assert re.search(r'table b: .*"id".*uid', done.err.splitlines()[-1])


def test_an_interrupted_demo_leaves_no_node_and_no_copy(tmp_path):
    table, scratch = tmp_path / "a.csv", tmp_path / "scratch"
    table.write_bytes(csv_bytes([["id"], *([f"k{n}"] for n in range(200_000))]))
    scratch.mkdir()
    words = [SOTTO, "demo", table, table, "--key=id"]
    with subprocess.Popen(words, env=environment(TMPDIR=str(scratch))) as demo:
        wait_for(lambda: len(list(scratch.glob("*/*/var/logs/tasks/*"))) == 2, "both engines")
        nodes = children_of(demo.pid)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(PATIENCE_S) == 1

    assert len(nodes) == 2
    assert not any(map(is_alive, nodes))
    assert list(scratch.iterdir()) == []
