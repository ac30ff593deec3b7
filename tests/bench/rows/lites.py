"""What a master with many lites costs, idle and while the lites run jobs in pairs.

The lites run on this host too, and share the pages of the program and its libraries with the
master. That lowers its PSS; RSS is the upper bound.
"""

import time
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from .. import procfs, true_jobs
from ..model import BenchError, Figure, Programs, Row, Sample, Sizes
from ..sotto import Node, peer_address, ready_node

_SAMPLES = 3
# No two default ports are a multiple of this apart.
_PORT_STEP = 20
_SETTLE_S = 10
_WATCH_S = 10

_ENROLMENT = Figure("enrolling all, in turn", "s")
_ENROLMENT_CPU = Figure("enrolling: master's CPU time", "ms/lite")
_IDLE_PSS = Figure("idle: master's PSS", "MiB")
_IDLE_RSS = Figure("idle: master's RSS", "MiB")
_IDLE_CPU = Figure("idle: master's CPU time", "ms/s")
_JOBS = Figure("jobs: time for all", "s")
_BUSY_PSS = Figure("jobs: master's peak PSS", "MiB")
_BUSY_RSS = Figure("jobs: master's peak RSS", "MiB")
_BUSY_CPU = Figure("jobs: master's CPU time", "ms/s")
_JOB_CPU = Figure("jobs: master's CPU time", "ms/job")

# Memory is read after every so many submissions and results.
_JOBS_BETWEEN_READINGS = 10


def row(programs: Programs, sizes: Sizes) -> Row:
    return Row(
        title=f"{sizes.lites} lites on one master, and {sizes.jobs} two-party jobs among them",
        ours=partial(_sotto, programs.sotto, sizes),
        pairs=_SAMPLES,
    )


def _sotto(executable: Path, sizes: Sizes, folder: Path) -> Sample:
    with ExitStack() as stack:
        master = stack.enter_context(ready_node(executable, folder, "hub", mode="master"))
        pids = procfs.family(master.process.pid)
        true_jobs.add_app(master)

        began, cpu_before = time.monotonic(), procfs.cpu_seconds(pids)
        lites = [_enrol(stack, master, folder, number) for number in range(1, sizes.lites + 1)]
        master.process.wait_until("every lite", lambda: _all_know_each_other(lites), poll_s=0.05)
        values = {
            _ENROLMENT: time.monotonic() - began,
            _ENROLMENT_CPU: (procfs.cpu_seconds(pids) - cpu_before) * 1000 / sizes.lites,
        }
        values |= _idle_cost(master, pids)
        values |= _busy_cost(lites, sizes.jobs, pids)
        if procfs.family(master.process.pid) != pids:
            raise BenchError("the processes of the master changed")
    return Sample(values)


def _enrol(stack: ExitStack, master: Node, folder: Path, number: int) -> Node:
    domain, offset = f"lite-{number}", number * _PORT_STEP
    invited = master.call(
        "/sotto/v1/peer/invite", domain=domain, lite=True, address=peer_address(master.port_offset)
    )
    flags = ["--join", invited["invitation"], "--advertise", peer_address(offset)]
    return stack.enter_context(ready_node(master.executable, folder, domain, offset, "lite", flags))


def _all_know_each_other(lites: list[Node]) -> bool:
    """A lite's peers are its master and the other lites."""
    return all(len(lite.call("/sotto/v1/peer/list")["items"]) == len(lites) for lite in lites)


def _idle_cost(master: Node, pids: list[int]) -> dict[Figure, float]:
    master.process.idle(_SETTLE_S)
    if any(item["state"] != "up" for item in master.call("/sotto/v1/node/list")["items"]):
        raise BenchError("a lite has no link to the master")
    began, cpu_before = time.monotonic(), procfs.cpu_seconds(pids)
    master.process.idle(_WATCH_S)
    cpu_share = (procfs.cpu_seconds(pids) - cpu_before) / (time.monotonic() - began)
    pss, rss = _memory(pids)
    return {_IDLE_PSS: pss, _IDLE_RSS: rss, _IDLE_CPU: cpu_share * 1000}


def _busy_cost(lites: list[Node], count: int, pids: list[int]) -> dict[Figure, float]:
    pairs = islice(cycle(zip(lites[::2], lites[1::2], strict=False)), count)
    jobs = [(f"job-{number}", *pair) for number, pair in enumerate(pairs)]
    steps = [partial(true_jobs.submit, ours, job_id, other.domain) for job_id, ours, other in jobs]
    steps += [partial(true_jobs.await_success, ours, job_id) for job_id, ours, _ in jobs]
    readings = []

    began, cpu_before = time.monotonic(), procfs.cpu_seconds(pids)
    for number, step in enumerate(steps):
        step()
        if number % _JOBS_BETWEEN_READINGS == 0:
            readings.append(_memory(pids))
    seconds, cpu = time.monotonic() - began, procfs.cpu_seconds(pids) - cpu_before
    readings.append(_memory(pids))
    return {
        _JOBS: seconds,
        _BUSY_PSS: max(pss for pss, _ in readings),
        _BUSY_RSS: max(rss for _, rss in readings),
        _BUSY_CPU: cpu * 1000 / seconds,
        _JOB_CPU: cpu * 1000 / count,
    }


def _memory(pids: list[int]) -> tuple[float, float]:
    return procfs.memory_mib(pids, "Pss"), procfs.memory_mib(pids, "Rss")
