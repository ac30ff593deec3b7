"""Two nodes that hold many finished jobs, against two that hold one page of them.

Running so many jobs would take too long. So one runs, and its documents are copied under new ids
while the nodes are stopped. The API must then show and list the copies as it does that job.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from .. import copy_job, true_jobs
from ..copy_job import ORIGINAL, copy_id
from ..model import BenchError, Figure, Programs, Row, Sample, Sizes
from ..process import output_of
from ..sotto import Node

PAGE_JOBS = 200

_STARTS = 7
_REQUESTS = 51
# What a job's end leaves to do is over by then.
_PAUSE_S = 0.05

_SUBMIT = Figure("submit", "ms", target="1.5")
_WHOLE_JOB = Figure("submit to Succeeded", "ms")
_QUERY = Figure("query", "ms", target="1.5")
_PAGE = Figure("a page of the list", "ms", target="1.5")
_START = Figure("start-up", "ms", target="1.5")


def row(programs: Programs, sizes: Sizes) -> Row:
    return Row(
        title=f"with {sizes.stored:,} finished jobs stored",
        ours=partial(_sotto, programs.sotto, sizes.stored),
        peer_name=f"with {PAGE_JOBS}",
        peer=partial(_sotto, programs.sotto, PAGE_JOBS),
    )


def _sotto(executable: Path, stored: int, folder: Path) -> Sample:
    copies = stored - 1
    _fill(executable, folder, copies)
    values = {_START: median(_start_ms(executable, folder) for _ in range(_STARTS))}
    with (
        true_jobs.party(executable, folder, "alice") as alice,
        true_jobs.party(executable, folder, "bob") as bob,
    ):
        for node, other in ((alice, bob), (bob, alice)):
            node.await_link(other.domain)
            _check_copies(node, copies)
        spread = [copy_id(copies * number // _REQUESTS) for number in range(_REQUESTS)]
        values[_QUERY] = median(_ms(partial(true_jobs.show, alice, job_id)) for job_id in spread)
        values[_PAGE] = median(_ms(partial(_first_page, alice)) for _ in range(_REQUESTS))
        return Sample(values | _new_jobs(alice, bob, first_number=copies))


def _fill(executable: Path, folder: Path, copies: int) -> None:
    with true_jobs.two_parties(executable, folder) as nodes:
        true_jobs.submit(nodes[0], ORIGINAL, nodes[1].domain)
        for node in nodes:
            node.process.wait_until("the job", partial(_first_page, node))
            true_jobs.await_success(node, ORIGINAL)
        for node in nodes:
            node.process.wait_until("the job to be put away", node.has_no_open_job)
    for node in nodes:
        output_of([sys.executable, "-I", copy_job.__file__, node.root, str(copies)])


def _check_copies(node: Node, copies: int) -> None:
    def facts(job_id: str) -> object:
        job = true_jobs.show(node, job_id)
        return [job[key] for key in ("state", "parties", "here", "tasks")], job["job_id"] == job_id

    if any(facts(copy_id(number)) != facts(ORIGINAL) for number in (0, copies // 2, copies - 1)):
        raise BenchError(f"{node.domain} does not show a copied job as it does the real one")
    newest = [copy_id(number) for number in range(copies)[: -PAGE_JOBS - 1 : -1]]
    if [job["job_id"] for job in _first_page(node)] != [*newest, ORIGINAL][:PAGE_JOBS]:
        raise BenchError(f"{node.domain} does not list the copied jobs")


def _start_ms(executable: Path, folder: Path) -> float:
    with true_jobs.party(executable, folder, "alice") as alice:
        return (time.monotonic() - alice.process.started_at) * 1000


def _new_jobs(alice: Node, bob: Node, first_number: int) -> dict[Figure, float]:
    submitting, whole = [], []
    for number in range(first_number, first_number + _REQUESTS):
        time.sleep(_PAUSE_S)
        submitting.append(_ms(partial(true_jobs.submit, alice, copy_id(number), bob.domain)))
        whole.append(submitting[-1] + _ms(partial(true_jobs.await_success, alice, copy_id(number))))
    return {_SUBMIT: median(submitting), _WHOLE_JOB: median(whole)}


def _first_page(node: Node) -> Any:
    return node.call("/sotto/v1/job/list")["items"]


def _ms(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return (time.monotonic() - began) * 1000
