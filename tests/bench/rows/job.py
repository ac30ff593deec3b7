"""One /bin/true job on idle nodes, from its submission until the API shows its success."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from .. import nomad, true_jobs
from ..model import Figure, Programs, Row, Sample, Sizes

_JOBS = 7
_PAUSE_S = 0.3
_NOMAD_POLL_S = 0.005

_TIME = Figure("time", "ms", target="1/15")


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title="a two-party job, submit to Succeeded (Nomad: one party)",
        ours=partial(_sotto, programs.sotto),
        peer_name="Nomad",
        peer=partial(_nomad, programs.nomad) if programs.nomad else None,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    with true_jobs.two_parties(executable, folder) as (alice, bob):

        def run(job_id: str) -> None:
            true_jobs.submit(alice, job_id, bob.domain)
            true_jobs.await_success(alice, job_id)

        return _median_time(run)


def _nomad(executable: Path, folder: Path) -> Sample:
    with nomad.ready_agent(executable, folder) as agent:

        def run(job_id: str) -> None:
            nomad.submit(job_id)
            agent.wait_until("a complete job", partial(nomad.is_complete, job_id), _NOMAD_POLL_S)

        return _median_time(run)


def _median_time(run: Callable[[str], None]) -> Sample:
    seconds = []
    for number in range(_JOBS):
        time.sleep(_PAUSE_S)
        began = time.monotonic()
        run(f"job-{number}")
        seconds.append(time.monotonic() - began)
    return Sample({_TIME: median(seconds) * 1000})
