"""What confinement adds to one run of /bin/true, from its start to its end."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from .. import true_jobs
from ..model import BenchError, Figure, Programs, Row, Sample, Sizes

_RUNS = 41
# For the kernel to finish taking the last namespaces down.
_PAUSE_S = 0.05
_BUBBLEWRAP = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]

_ADDED = Figure("time added", "ms", target="1")
_WHOLE = Figure("time confined", "ms")


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title="confinement of /bin/true (Sotto: a one-party job)",
        ours=partial(_sotto, programs.sotto),
        peer_name="bubblewrap",
        peer=partial(_bubblewrap, programs.bubblewrap) if programs.bubblewrap else None,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    with (
        true_jobs.party(executable, folder, "alice", "namespaces") as confined,
        true_jobs.party(executable, folder, "bob", "none") as bare,
    ):
        for node in (confined, bare):
            true_jobs.add_app(node)

        def run(is_confined: bool, number: int) -> None:
            node = confined if is_confined else bare
            true_jobs.submit(node, f"job-{number}")
            true_jobs.await_success(node, f"job-{number}")

        return _compare(run)


def _bubblewrap(executable: Path, _folder: Path) -> Sample:
    def run(is_confined: bool, _number: int) -> None:
        prefix = [str(executable), *_BUBBLEWRAP, "--die-with-parent"] if is_confined else []
        if subprocess.run([*prefix, "/bin/true"]).returncode != 0:
            raise BenchError("bubblewrap could not run /bin/true")

    return _compare(run)


def _compare(run: Callable[[bool, int], None]) -> Sample:
    times_ms: dict[bool, list[float]] = {True: [], False: []}
    for number in range(_RUNS):
        for is_confined, times in times_ms.items():
            time.sleep(_PAUSE_S)
            began = time.monotonic()
            run(is_confined, number)
            times.append((time.monotonic() - began) * 1000)
    whole = median(times_ms[True])
    return Sample({_ADDED: whole - median(times_ms[False]), _WHOLE: whole})
