"""Runs the commands that the manual shows, so that they cannot go stale."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_S, SOTTO, assert_no_sanitizer_report, environment

TOP = Path(__file__).parents[2]
# A prefix for `shell`: a network that has only loopback.
OWN_NETWORK = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
OWN_NETWORK += ["sh", "-c", 'busybox ip link set lo up && exec "$@"', "sh"]


def blocks(heading):
    """The `sh` blocks under the one heading of that name in docs/, down to the next heading."""
    found = []
    for page in TOP.glob("docs/*.md"):
        section = None
        for part in re.finditer(r"^```(\w*)\n(.*?)^```$|^#+ (.*?)$", page.read_text(), re.M | re.S):
            if part[3] is not None:
                section = [] if part[3] == heading else None
                found += [] if section is None else [section]
            elif section is not None and part[1] == "sh":
                section.append(part[2])
    assert len(found) == 1 and found[0], f"no single heading {heading!r} with commands"
    return found[0]


def shell(script, *, cwd, env=None, prefix=(), patience_s=PATIENCE_S):
    """The stdout of a script in which every command must succeed. It has our `sotto` on PATH."""
    variables = environment(PATH=f"{SOTTO.parent}:{os.environ['PATH']}") | (env or {})
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        bash = subprocess.Popen(
            [*prefix, "bash", "-e", "-o", "pipefail", "-c", script],
            cwd=cwd,
            env={name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            bash.wait(patience_s)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        said, complaints = out.read(), err.read()
    assert_no_sanitizer_report(complaints)
    assert bash.returncode == 0, said + complaints
    return said
