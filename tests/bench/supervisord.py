"""Runs supervisord over one trivial child, with its defaults and no listener of any kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .process import Process, running

_CONFIG = """\
[supervisord]
nodaemon = true
logfile = %(here)s/supervisord.log
pidfile = %(here)s/supervisord.pid
childlogdir = %(here)s

[program:child]
command = /bin/sh -c 'echo $$ >child.pid && exec sleep infinity'
directory = %(here)s
autorestart = true
"""


@dataclass(frozen=True)
class Supervisor:
    process: Process
    _pid_file: Path

    def ready_child(self) -> int | None:
        """The pid that the newest child wrote as its first act."""
        text = self._pid_file.read_text()
        return int(text) if text.endswith("\n") else None


@contextmanager
def supervisor(executable: Path, folder: Path) -> Iterator[Supervisor]:
    config, pid_file = folder / "supervisord.conf", folder / "child.pid"
    config.write_text(_CONFIG)
    pid_file.touch()
    with running([executable, "--configuration", config]) as process:
        yield Supervisor(process, pid_file)
