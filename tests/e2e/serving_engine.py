"""A serving's engine. It leaves SIGTERM alone, so only draining keeps its requests whole."""

import json
import os
import socketserver
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

DOMAIN = os.environ["KUSCIA_DOMAIN_ID"]
CONFIG = json.loads(os.environ["INPUT_CONFIG"])
SELF = {"domain": DOMAIN, "version": CONFIG["version"], "run": os.urandom(4).hex()}


def ask_the_others():
    for party in json.loads(os.environ["CLUSTER_DEFINE"])["parties"]:
        if party["name"] != DOMAIN:
            [host] = party["services"][0]["endpoints"]
            with urllib.request.urlopen(f"http://{host}/self") as answer:
                yield json.load(answer)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body):
        data = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.path == "/ready" and CONFIG.get("broken"):
            return self.send_error(503)
        time.sleep(0.005)
        return self.answer([SELF, *ask_the_others()] if self.path == "/all" else SELF)

    def do_POST(self):
        print("reading a body", flush=True)
        self.answer(SELF | {"body": self.rfile.read(int(self.headers["Content-Length"])).decode()})

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingMixIn, HTTPServer):
    request_queue_size = 64
    server_bind = socketserver.TCPServer.server_bind  # which looks up no name


print(f"{os.environ['SERVING_ID']} begins version {CONFIG['version']}", flush=True)
Server(("", int(os.environ["KUSCIA_PORT_WEB_NUMBER"])), Handler).serve_forever()
