#!/usr/bin/env python3
"""
A secure sum: every party learns the total of a column over all the parties' tables, and nothing
else. docs/engine-tutorial.md explains it.

Each party splits its subtotal into random shares, one for each party. Each adds up the shares that
it holds and tells the others, and those partial sums add up to the total.
"""

import csv
import json
import os
import queue
import secrets
import sys
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODULUS = 2**128
AMOUNT_LIMIT = 2**63  # so that no real number of rows can wrap around
PATIENCE_S = 300

# What has arrived, by step and sender.
mailboxes: dict[tuple[str, str], queue.Queue[int]] = {}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # The gateway sets this header, so one party cannot speak for another.
        mailbox = mailboxes.get((self.path, self.headers.get("Kuscia-Source", "")))
        length = int(self.headers.get("Content-Length", 0))
        if mailbox is None or not 0 < length <= len(str(MODULUS)):
            self.send_error(400)
            return
        number = int(self.rfile.read(length))
        # Answer first: once the last number is in, the program may exit.
        self.send_response(204)
        self.end_headers()
        mailbox.put(number)


def post(url: str, body: str) -> None:
    """A 503 is the gateway's, which has waited in vain for the partner to listen."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            urllib.request.urlopen(url, body.encode(), timeout=PATIENCE_S).close()
            return
        except urllib.error.HTTPError as error:
            if error.code != 503 or time.monotonic() > deadline:
                raise
        time.sleep(1)


def exchange(step: str, numbers: dict[str, int], hosts: dict[str, str]) -> int:
    """Sends each partner its number, and adds up the ones that they send."""
    for partner, number in numbers.items():
        post(f"http://{hosts[partner]}{step}", str(number % MODULUS))
    return sum(mailboxes[step, partner].get(timeout=PATIENCE_S) for partner in numbers)


def read_subtotal(column: str) -> int:
    [table] = Path(os.environ["SOTTO_INPUTS"]).iterdir()
    subtotal = 0
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        if column not in (rows.fieldnames or []):
            sys.exit(f"{table.name} has no column {column}, if it is read with commas")
        for row in rows:
            cell = row[column].strip()
            if not cell.removeprefix("-").isdecimal() or abs(int(cell)) >= AMOUNT_LIMIT:
                # The log is no place for the cell itself.
                sys.exit(f"{table.name}, line {rows.line_num}: expected a 64-bit whole number")
            subtotal += int(cell)
    return subtotal


def main() -> None:
    config = json.loads(Path(sys.argv[1]).read_text())
    output = Path(os.environ["SOTTO_OUTPUTS"], Path(json.loads(config["settings"])["output"]).name)
    hosts = {
        party["name"]: party["services"][0]["endpoints"][0]
        for party in config["parties"]
        if party["name"] != config["domain"]
    }
    if len(hosts) < 2:
        sys.exit("it takes three parties: with two, the total gives the other's subtotal away")

    def report(progress: float) -> None:
        post(config["progress_url"], json.dumps({"progress": progress}))

    subtotal = read_subtotal(config["column"])
    report(0.25)

    mailboxes.update({(step, p): queue.Queue() for step in ("/share", "/partial") for p in hosts})
    server = ThreadingHTTPServer(("127.0.0.1", config["port"]), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    shares = {partner: secrets.randbelow(MODULUS) for partner in hosts}
    partial = subtotal - sum(shares.values()) + exchange("/share", shares, hosts)
    report(0.5)
    total = partial + exchange("/partial", dict.fromkeys(hosts, partial), hosts)
    signed = (total + MODULUS // 2) % MODULUS - MODULUS // 2
    output.write_text(f"total\n{signed}\n")
    report(1)


if __name__ == "__main__":
    main()
