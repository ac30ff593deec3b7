"""A whole `sotto psi` job, against the time that its multiplications alone must take."""

import csv
import os
import random
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .. import x25519_rate
from ..model import BenchError, Figure, Programs, Row, Sample, Sizes
from ..process import running
from ..sotto import ready_node

_ROWS = 100_000
# Each of the two parties multiplies once for each key of either.
_MULTIPLICATIONS = 4 * _ROWS
_HEADER = ["id", "name", "amount"]
_WORKER_START_S = 0.5
_RATE_S = 5

_TIME = Figure("time", "s", target="1.2")

Table = list[list[str]]


def row(programs: Programs, _sizes: Sizes) -> Row:
    return Row(
        title=f"{_ROWS:,} x {_ROWS:,} rows through two nodes",
        ours=partial(_sotto, programs.sotto),
        peer_name="X25519 floor",
        peer=_floor,
    )


def _sotto(executable: Path, folder: Path) -> Sample:
    customers, members = _table(first_id=0), _table(first_id=_ROWS // 2)
    result = folder / "both.csv"
    with (
        ready_node(executable, folder, "alice") as alice,
        ready_node(executable, folder, "bob", port_offset=100) as bob,
    ):
        alice.pair_with(bob)
        alice.cli("data", "add", "customers", _write(folder / "customers.csv", customers))
        bob.cli("data", "add", "members", _write(folder / "members.csv", members))
        bob.cli("data", "grant", "members", "--to", "alice", "--app", "psi", "--columns", "id")

        job = ["--data", "customers", "--key", "id", "--peer", "bob", "--peer-data", "members"]
        began = time.monotonic()
        alice.cli("psi", *job, "--out", result)
        seconds = time.monotonic() - began

    if _read(result) != [_HEADER, *_plain_join(customers, members)]:
        raise BenchError("the output of sotto psi differs from a plain join")
    return Sample({_TIME: seconds})


def _floor(_folder: Path) -> Sample:
    begin = time.monotonic() + _WORKER_START_S
    program = [sys.executable, "-I", x25519_rate.__file__]
    with ExitStack() as stack:
        workers = [
            stack.enter_context(running([*program, str(core), str(begin), str(begin + _RATE_S)]))
            for core in os.sched_getaffinity(0)
        ]
        rate = sum(float(worker.output()) for worker in workers)
    return Sample({_TIME: _MULTIPLICATIONS / rate})


def _table(first_id: int) -> Table:
    ids = random.Random(first_id).sample(range(first_id, first_id + _ROWS), _ROWS)
    return [[f"user{n}@example.com", f"Surname, Name {n}", str(n % 1000)] for n in ids]


def _plain_join(ours: Table, theirs: Table) -> Table:
    their_keys = {cells[0] for cells in theirs}
    return sorted(cells for cells in ours if cells[0] in their_keys)


def _write(path: Path, table: Table) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([_HEADER, *table])
    return path


def _read(path: Path) -> Table:
    with path.open(newline="") as file:
        return list(csv.reader(file))
