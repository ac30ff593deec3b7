"""An engine that answers on raw ports and over HTTP, and dials as files in its work folder ask."""

import functools
import hashlib
import http.client
import http.server
import itertools
import json
import os
import random
import socket
import socketserver
import threading
import time
from pathlib import Path

RAW_PORT = 29500
PATIENCE_S = 60


def name():
    return "{SOTTO_JOB}/{KUSCIA_DOMAIN_ID}/{SOTTO_ROLE}{SOTTO_REPLICA}".format_map(os.environ)


def port_of(port_name):
    return int(os.environ[f"KUSCIA_PORT_{port_name.upper()}_NUMBER"])


class Stream(socketserver.StreamRequestHandler):
    def handle(self):
        digest = hashlib.sha256(self.rfile.read()).hexdigest()
        self.wfile.write(json.dumps([name(), self.client_address[0], digest]).encode())


class Datagram(socketserver.DatagramRequestHandler):
    def handle(self):
        self.wfile.write(name().encode())


class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{name()} for {self.headers['Kuscia-Source']}".encode())
        if self.path == "/endless":
            self.rfile.read()


def tcp(host, port=RAW_PORT, size=1):
    data = random.Random(size).randbytes(size)
    with socket.create_connection((host, port), PATIENCE_S) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        who, seen_as, digest = json.load(connection.makefile())
        assert digest == hashlib.sha256(data).hexdigest()
        assert seen_as == connection.getsockname()[0]
    return who


def udp(host):
    with socket.socket(type=socket.SOCK_DGRAM) as endpoint:
        endpoint.settimeout(PATIENCE_S)
        endpoint.sendto(b"?", (host, RAW_PORT))
        return endpoint.recv(200).decode()


def request(host, path):
    connection = http.client.HTTPConnection(host, timeout=PATIENCE_S)
    connection.request("GET", path, headers={"Kuscia-Source": "mallory"})
    return connection.getresponse()


def get(host):
    with request(host, "/") as response:
        return [response.status, response.read().decode().strip()]


def subscribe(host):
    """Keeps an answer open, and leaves a file when that ends."""

    def follow():
        try:
            response.read()
        finally:
            Path("unsubscribed").touch()

    response = request(host, "/endless")
    threading.Thread(target=follow, daemon=True).start()
    return response.status


@functools.cache
def line_to(host):
    return socket.create_connection((host, RAW_PORT + 1), PATIENCE_S)


def write(host, size):
    """On a connection that stays open, and that is read only by the order `collect`."""
    line_to(host).sendall(bytes(size))


def parting(host, size):
    write(host, size)
    os._exit(0)


def publish(file, value):
    Path("draft").write_text(json.dumps(value))
    Path("draft").rename(file)


def main():
    socketserver.ThreadingTCPServer.daemon_threads = True
    late_reader = socket.create_server(("", RAW_PORT + 1))
    for server in (
        socketserver.ThreadingTCPServer(("", RAW_PORT), Stream),
        socketserver.UDPServer(("", RAW_PORT), Datagram),
        socketserver.ThreadingTCPServer(("", port_of("own")), Stream),
        socketserver.ThreadingTCPServer(("", port_of("web")), Web),
        socketserver.ThreadingTCPServer(("", port_of("inner")), Web),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    orders = {each.__name__: each for each in (tcp, udp, get, subscribe, write, parting)}
    orders["collect"] = lambda: len(late_reader.accept()[0].makefile("rb").read())
    facts = {
        "name": name(),
        "host": socket.gethostname(),
        "address": socket.gethostbyname(socket.gethostname()),
        "ports": {each: port_of(each) for each in ("inner", "own")},
    }
    publish("facts.json", facts)

    for number in itertools.count():
        while not (file := Path(f"order-{number}")).exists():
            time.sleep(0.01)
        order, *arguments = json.loads(file.read_text())
        if order == "exit":
            return
        try:
            result = orders[order](*arguments)
        except (OSError, AssertionError) as error:
            result = type(error).__name__
        publish(f"result-{number}", [result])


if __name__ == "__main__":
    main()
