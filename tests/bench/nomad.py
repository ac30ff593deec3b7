"""Runs Nomad as one agent that is both server and client."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import http_probe, interrupt
from .model import BenchError
from .process import Process, running

_CONFIG = Path(__file__).with_name("nomad.hcl")
_CGROUPS = Path("/sys/fs/cgroup")
_HTTP_PORT = 4646
_POLL_S = 0.01
_ATTEMPTS = 30


@contextmanager
def ready_agent(executable: Path, folder: Path) -> Iterator[Process]:
    """Starts an agent on a fresh folder, and enters the block as soon as it could run a job.

    Nomad's client often registers before the server has a keyring, and then waits 15 s or more to
    try again. Counting that wait would flatter us, so such a start is thrown away.
    """
    for attempt in range(_ATTEMPTS):
        command = [str(executable), "agent", f"-config={_CONFIG}", f"-data-dir={folder}/{attempt}"]
        with _removing_new_cgroups(), running(command) as agent:
            if _starts_cleanly(agent):
                yield agent
                return
    raise BenchError(f"Nomad's client failed to register in each of {_ATTEMPTS} starts")


def _starts_cleanly(agent: Process) -> bool:
    def stalled() -> bool:
        return "client: error registering" in agent.log()

    agent.wait_until("a ready node", lambda: _has_ready_node() or stalled(), _POLL_S)
    return not stalled()


def _has_ready_node() -> bool:
    return any(
        node["Status"] == "ready" and (node["Drivers"] or {}).get("raw_exec", {}).get("Healthy")
        for node in json.loads(http_probe.get(_HTTP_PORT, "/v1/nodes") or b"[]")
    )


@contextmanager
def _removing_new_cgroups() -> Iterator[None]:
    """As root, Nomad leaves empty cgroups behind."""
    before = _cgroups()
    try:
        yield
    finally:
        with interrupt.held():
            for cgroup in sorted(_cgroups() - before, reverse=True):
                with suppress(OSError):
                    cgroup.rmdir()


def _cgroups() -> set[Path]:
    return {*_CGROUPS.glob("nomad.slice/**"), *_CGROUPS.glob("*/nomad/**")}
