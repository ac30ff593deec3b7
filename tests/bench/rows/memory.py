"""What an idle node costs: memory, CPU time and wake-ups, over all its processes."""

import time
from functools import partial
from pathlib import Path

from .. import procfs
from ..model import BenchError, Figure, Programs, Row, Sample, Sizes
from ..nomad import ready_agent
from ..process import Process
from ..sotto import ready_node

_SETTLE_S = 10
_WATCH_S = 5

_PSS = Figure("PSS", "MiB", target="1/5")
_RSS = Figure("RSS", "MiB")
_CPU = Figure("CPU time", "ms/s")
_WAKE_UPS = Figure("wake-ups", "/s")


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title="an idle node",
        ours=partial(_sotto, programs.sotto),
        peer_name="Nomad",
        peer=partial(_nomad, programs.nomad) if programs.nomad else None,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    with ready_node(executable, folder) as node:
        return _idle_cost(node.process, "sotto")


def _nomad(executable: Path, folder: Path) -> Sample:
    with ready_agent(executable, folder) as agent:
        return _idle_cost(agent, "nomad")


def _idle_cost(process: Process, program: str) -> Sample:
    process.idle(_SETTLE_S)
    pids = procfs.family(process.pid)
    values = {_PSS: procfs.memory_mib(pids, "Pss"), _RSS: procfs.memory_mib(pids, "Rss")}
    others = procfs.named(program, process.name) - set(pids)
    doubt = f"another {program} was running, and shared pages lower the PSS" if others else None
    values |= _activity(process, pids)
    if procfs.family(process.pid) != pids:
        raise BenchError(f"the processes of {program} changed while it was idle")
    return Sample(values, doubt)


def _activity(process: Process, pids: list[int]) -> dict[Figure, float]:
    began = time.monotonic()
    cpu_before, switches_before = procfs.cpu_seconds(pids), procfs.context_switches(pids)
    process.idle(_WATCH_S)
    seconds = time.monotonic() - began
    cpu = procfs.cpu_seconds(pids) - cpu_before
    switches = sum(
        count - switches_before.get(thread, 0)
        for thread, count in procfs.context_switches(pids).items()
    )
    return {_CPU: cpu * 1000 / seconds, _WAKE_UPS: switches / seconds}
