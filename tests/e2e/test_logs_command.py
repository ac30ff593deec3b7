"""`sotto logs`."""

import json
import signal

import pytest
from harness import sotto, wait_for
from jobs import job, submit, task
from scenario import only_in_process, only_with_child

OLD = """\
2020-01-01T10:00:00.000Z INFO  node: ready
2020-01-01T11:00:00.000Z DEBUG gateway peer=bob: about job=a: not that job's
2020-01-01T12:00:00.500Z WARN  agent job=a task=t: failed
""".splitlines()
NEW = [
    json.dumps(
        {"time": "2020-01-02T00:00:00.000Z", "level": "error", "module": "agent", "job": "ab"}
    ),
    "2020-01-03T00:00:00.000Z INFO  api job=a: deleted",
    "someone else wrote \x1b[2J this",
]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--job a", [2, 4]),
        ("--job a --job ab --module agent", [2, 3]),
        ("--level WARN", [2, 3]),
        ("--peer bob", [1]),
        ("--task t", [2]),
        ("--since 2020-01-01T12:00:00.500Z", [2, 3, 4]),
        ("--since 2020-01-01T12:00:01Z", [3, 4]),
        ("--since 2020-01-03", [4]),
        ("--since 1h", []),
        ("--level info --tail 3", [2, 3, 4]),
        ("-n 0", []),
        ("", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_filters_choose_among_both_formats_in_every_file(tmp_path, flags, wanted):
    (tmp_path / "var/logs").mkdir(parents=True)
    (tmp_path / "var/logs/sotto.log.1").write_text("\n".join(OLD))
    (tmp_path / "var/logs/sotto.log").write_text("\n".join(NEW) + "\n2020-01-04T00:00:00.000Z IN")

    shown = sotto("logs", "--root", tmp_path, *flags.split()).out

    assert shown.splitlines() == [(OLD + NEW)[at].replace("\x1b", "\\u001b") for at in wanted]


@pytest.mark.parametrize(
    ("flag", "status", "said"),
    [
        ("--since=2020-02-30", 2, "is not like 15m"),
        ("--since=yesterday", 2, "is not like 15m"),
        ("--level=loud", 2, "is not debug, info"),
        ("--follow", 1, "there is no log"),
    ],
)
def test_mistakes_are_named(tmp_path, flag, status, said):
    assert said in sotto("logs", "--root", tmp_path, flag, status=status).err


@only_with_child
def test_following_shows_one_job_through_a_restart(pair, tmp_path):
    alice, _ = pair
    with (tmp_path / "seen").open("wb") as seen:
        following = alice.begin("logs", "-f", "--job=job-2", stdout=seen)
    submit(alice, job(task("a", "alice")), "--wait")
    alice.stop()
    submit(alice.start_again(), job(task("a", "alice"), job_id="job-2"), "--wait")
    alice.stop()

    wanted = "".join(line for line in alice.log().splitlines(True) if " job=job-2" in line)
    wait_for(lambda: (tmp_path / "seen").read_text() == wanted, "the lines")
    following.send_signal(signal.SIGINT)
    alice.finish(following)
    assert "Succeeded" in wanted


@only_in_process
def test_following_ends_when_its_reader_does(alice):
    following = alice.begin("logs", "-f")

    assert b"is starting" in following.stdout.readline()
    following.stdout.close()
    wait_for(lambda: following.poll() is not None, "the command to end")
    alice.commands.remove(following)
    following.stderr.close()
