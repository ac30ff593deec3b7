"""Parses the arguments, then measures and prints each row."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from . import interrupt, machine, report
from .model import BenchError, Programs
from .pairs import measure
from .rows import ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measure Sotto beside its peers, in interleaved pairs."
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (all)")
    parser.add_argument("--pairs", type=int, default=9, metavar="N", help="pairs in a row (9)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.rows:
        if name not in ROWS:
            parser.error(f"no row is called {name}; the rows are {', '.join(ROWS)}")
    if arguments.pairs < 1:
        parser.error("--pairs must be at least 1")
    return arguments


def find_programs() -> Programs:
    sotto = os.environ.get("SOTTO_BIN", "")
    if not os.access(sotto, os.X_OK):
        raise BenchError(f'SOTTO_BIN is "{sotto}", which is not an executable')
    return Programs(Path(sotto).resolve(), find_on_path("nomad"), find_on_path("supervisord"))


def find_on_path(name: str) -> Path | None:
    found = shutil.which(name)
    return Path(found).resolve() if found else None


def run_rows(names: list[str], pairs: int, programs: Programs) -> bool:
    """Whether all could be measured. A row that fails does not stop the others."""
    all_measured = True
    for name in names:
        row = ROWS[name](programs)
        try:
            report.print_row(name, row, measure(name, row, pairs))
        except (BenchError, OSError) as error:
            print(f"\n{name} failed: {error}", file=sys.stderr)
            all_measured = False
    return all_measured


def main() -> int:
    arguments = parse_arguments()
    interrupt.install()
    try:
        machine.require_private_network()
        programs = find_programs()
        print(machine.describe(programs), flush=True)
    except (BenchError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0 if run_rows(arguments.rows or list(ROWS), arguments.pairs, programs) else 1


if __name__ == "__main__":
    sys.exit(main())
