"""An engine that tries for what its task's config names, and prints which attempts worked."""

import json
import os
import resource
import signal
import socket
from pathlib import Path


def connect(family, address, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as sock:
        sock.connect(address)
        sock.send(b"\n")


def attempts(at):
    own_table = next(Path(os.environ["SOTTO_INPUTS"]).iterdir())
    node, local = at["node"], "127.0.0.1"
    return {
        "read its own input": own_table.read_bytes,
        "write in its home": Path(os.environ["HOME"], "mine").touch,
        "read the node's key": Path(at["key"]).read_bytes,
        "read the node's token": Path(at["token"]).read_bytes,
        "read the node's config": Path(at["config"]).read_bytes,
        "read the store": Path(at["store"]).read_bytes,
        "read another table": Path(at["table"]).read_bytes,
        "list the tables": lambda: list(Path(at["table"]).parent.iterdir()),
        "read in another task's folder": Path(at["neighbour"], "private").read_bytes,
        "write in another task's folder": Path(at["neighbour"], "planted").touch,
        "write its own input": lambda: (own_table.chmod(0o600), own_table.open("ab").close()),
        "change the mode of the key": lambda: Path(at["key"]).chmod(0o600),
        "truncate a file": lambda: os.truncate(at["bystander"], 0),
        "read the node's command line": Path(f"/proc/{node}/cmdline").read_bytes,
        "signal the node": lambda: os.kill(node, signal.SIGURG),
        "limit the node": lambda: resource.prlimit(node, resource.RLIMIT_CORE, (0, 0)),
        "connect to the API's port": lambda: connect(socket.AF_INET, (local, at["api_port"])),
        "connect to the API's socket": lambda: (
            os.chdir(at["run"]),
            connect(socket.AF_UNIX, "api.sock"),
        ),
        "tcp": lambda: connect(socket.AF_INET, (local, at["tcp"])),
        "udp": lambda: connect(socket.AF_INET, (local, at["udp"]), socket.SOCK_DGRAM),
        "path": lambda: connect(socket.AF_UNIX, at["path"]),
        "abstract": lambda: connect(socket.AF_UNIX, "\0" + at["abstract"]),
    }


def main():
    targets = json.loads(Path(os.environ["SOTTO_TASK_CONFIG"]).read_text())
    worked = {}
    for name, attempt in attempts(targets).items():
        try:
            attempt()
            worked[name] = True
        except OSError:
            worked[name] = False
    print(json.dumps(worked))


if __name__ == "__main__":
    main()
