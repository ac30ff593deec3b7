"""From kill -9 of a supervised child until its successor is ready.

Each sample has a fresh parent, so no number of pairs looks like a crash loop.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..model import Figure, Programs, Row, Sample, Sizes
from ..process import Process
from ..sotto import ready_node
from ..supervisord import supervisor

# Not a whole number, which would race with supervisord's one-second timer.
_CHILD_AGE_S = 2.5

_TIME = Figure("time", "ms", target="1/10")


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title="kill -9 to a new, ready child",
        ours=partial(_sotto, programs.sotto),
        peer_name="supervisord",
        peer=partial(_supervisord, programs.supervisord) if programs.supervisord else None,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    with ready_node(executable, folder) as node:
        return _replace_child(node.process, node.ready_controllers)


def _supervisord(executable: Path, folder: Path) -> Sample:
    with supervisor(executable, folder) as parent:
        return _replace_child(parent.process, parent.ready_child)


def _replace_child(parent: Process, ready_child: Callable[[], int | None]) -> Sample:
    old = parent.wait_until("a ready child", ready_child)
    parent.idle(_CHILD_AGE_S)
    killed_at = parent.kill_child(old)
    parent.wait_until("a new, ready child", lambda: ready_child() not in (None, old))
    return Sample({_TIME: (time.monotonic() - killed_at) * 1000})
