"""The engines of test_contract.py. They meet the test in the folder $STAGE."""

import contextlib
import http.server
import json
import os
import socket
import sys
import time
import urllib.request
from concurrent import futures
from pathlib import Path

STAGE = Path(os.environ["STAGE"])
CERTIFICATES = [
    "SERVER_CERT",
    "SERVER_PRIVATE_KEY",
    "CLIENT_CERT",
    "CLIENT_PRIVATE_KEY",
    "TRUSTED_CA",
]


def read(path):
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace")
    return None


def witness(container, *words):
    """Writes down all that it was given. Each word is also tried as a file's name."""
    env = os.environ
    for name, number in env.items():
        if name.startswith("KUSCIA_PORT_") and container == "main":
            socket.create_server(("", int(number))).close()
    report = {
        "words": words,
        "folder": str(Path.cwd()),
        "host": socket.gethostname(),
        "env": dict(env),
        "files": {word: read(word) for word in words},
        "writable": [word for word in words if os.access(word, os.W_OK)],
        "home": {str(path): read(path) for path in Path(env["HOME"]).rglob("*")},
        "processes": [read(path) for path in Path("/proc").glob("[0-9]*/environ")],
        "certificates": {name: read(env[f"{name}_FILE"]) for name in CERTIFICATES},
    }
    replica = f"{env['SOTTO_ROLE']}{env['SOTTO_REPLICA']}"
    name = f"{env['KUSCIA_DOMAIN_ID']}.{replica}.{container}"
    (STAGE / f"{env['SOTTO_JOB']}.{name}.json").write_text(json.dumps(report))


def progress(*values):
    url = f"http://reporter.master.svc/report/progress?task_id={os.environ['TASK_ID']}"
    for value in values:
        urllib.request.urlopen(url, json.dumps({"progress": float(value)}).encode()).close()
    time.sleep(3600)


def is_healthy(name):
    return (STAGE / f"{name}.healthy").exists()


def examine(name):
    """Answers one probe, and leaves + or - for the test."""
    healthy = is_healthy(name)
    with (STAGE / f"{name}.probes").open("a") as notes:
        notes.write("+" if healthy else "-")
    return healthy


def serve_http_get(name, port):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_as_defined = (self.path, self.headers["X-Probe"]) == ("/health?deep=1", "yes")
            self.send_response(200 if is_as_defined and examine(name) else 500)
            self.end_headers()

    http.server.HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def serve_tcp_socket(name, port):
    while True:
        while not is_healthy(name):
            time.sleep(0.02)
        with socket.create_server(("127.0.0.1", port)) as server:
            server.settimeout(0.02)
            while is_healthy(name):
                with contextlib.suppress(TimeoutError):
                    server.accept()[0].close()
                    examine(name)


def serve_grpc(name, port):
    import grpc

    def check(request, _):
        # HealthCheckRequest{service: "sum"}; HealthCheckResponse{SERVING} or {NOT_SERVING}
        return b"\x08\x01" if request == b"\x0a\x03sum" and examine(name) else b"\x08\x02"

    methods = {"Check": grpc.unary_unary_rpc_method_handler(check)}
    handler = grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)
    server = grpc.server(futures.ThreadPoolExecutor(1), [handler])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


def patient(kind, name):
    """Is as healthy as the test says, to that kind of probe."""
    if kind == "exec":
        time.sleep(3600)
    globals()[f"serve_{kind}"](name, int(os.environ["KUSCIA_PORT_HEALTH_NUMBER"]))


if __name__ == "__main__":
    {"witness": witness, "progress": progress, "patient": patient}[sys.argv[1]](*sys.argv[2:])
