"""Runs a Sotto node with its defaults."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import http_probe
from .process import Process, output_of, running

_PEER_PORT = 1080
_PROBE_PORT = 8090


@dataclass(frozen=True)
class Node:
    executable: Path
    root: Path
    domain: str
    port_offset: int
    process: Process

    def cli(self, *arguments: str | Path) -> str:
        return output_of([self.executable, *arguments, "--root", self.root])

    def pair_with(self, guest: "Node") -> None:
        address = f"127.0.0.1:{_PEER_PORT + self.port_offset}"
        invitation = self.cli("peer", "invite", guest.domain, "--address", address)
        guest.cli("peer", "join", invitation.strip())

    def ready_controllers(self) -> int | None:
        """The pid of the controllers child, if the node is ready."""
        answer = http_probe.post(
            self.root / "var/run/api.sock", "/sotto/v1/status", self._token, "{}"
        )
        if answer is None:
            return None
        status = json.loads(answer)["data"]
        return int(status["controllers"]["pid"]) if status["ready"] else None

    @cached_property
    def _token(self) -> str:
        return (self.root / "var/certs/token").read_text().strip()


@contextmanager
def ready_node(
    executable: Path, folder: Path, domain: str = "alice", port_offset: int = 0
) -> Iterator[Node]:
    """Starts a node on a fresh root, and enters the block as soon as /readyz answers 200."""
    root = folder / domain
    settings = ["--mode", "autonomy", "--domain", domain, "--port-offset", str(port_offset)]
    with running([executable, "start", "--root", root, *settings]) as process:
        process.wait_until(
            "/readyz", lambda: http_probe.get(_PROBE_PORT + port_offset, "/readyz") is not None
        )
        yield Node(executable, root, domain, port_offset, process)
