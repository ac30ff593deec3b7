"""Copies a finished job within the store of a stopped node: copy_job.py ROOT COUNT

It is a program of its own so that the benchmark does not load SQLite, whose pages a node would
then share.
"""

import os
import sys
from contextlib import closing
from pathlib import Path

ORIGINAL = "original00000000"

_SELECT = (
    "SELECT kind, parent, revision, body FROM documents "
    "WHERE kind IN ('job', 'history') AND id = ? AND live = 0 ORDER BY position"
)
_INSERT = "INSERT INTO documents (kind, id, parent, live, revision, body) VALUES (?, ?, ?, 0, ?, ?)"


def copy_id(number: int) -> str:
    """Scattered over the index, as random ids are."""
    return f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def main(root: Path, count: int) -> None:
    import sqlite3

    store = root / "var/store/sotto.db"
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("PRAGMA cache_size = -65536")
        documents = database.execute(_SELECT, [ORIGINAL]).fetchall()
        if len(documents) != 2:
            sys.exit(f"{store} has not archived job {ORIGINAL}")
        database.executemany(
            _INSERT,
            (
                (kind, job_id, parent, revision, body.replace(ORIGINAL, job_id))
                for job_id in map(copy_id, range(count))
                for kind, parent, revision, body in documents
            ),
        )
    os.sync()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
