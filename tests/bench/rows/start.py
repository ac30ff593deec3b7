"""From exec to ready, on a fresh root."""

import time
from functools import partial
from pathlib import Path

from ..model import Figure, Programs, Row, Sample, Sizes
from ..nomad import ready_agent
from ..process import Process
from ..sotto import ready_node

_TIME = Figure("time", "ms", target="1/20")


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title="first start to ready",
        ours=partial(_sotto, programs.sotto),
        peer_name="Nomad",
        peer=partial(_nomad, programs.nomad) if programs.nomad else None,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    with ready_node(executable, folder) as node:
        return _age(node.process)


def _nomad(executable: Path, folder: Path) -> Sample:
    with ready_agent(executable, folder) as agent:
        return _age(agent)


def _age(process: Process) -> Sample:
    return Sample({_TIME: (time.monotonic() - process.started_at) * 1000})
