"""Servers and clients that test_traffic.py runs inside replicas. They know nothing of Sotto."""

import concurrent.futures
import json
import os
import queue
import socket
import sys

import grpc

METHODS = "traffic.Echo"


def serve_grpc(port):
    def unary(request, context):
        source = [value for key, value in context.invocation_metadata() if key == "kuscia-source"]
        context.set_trailing_metadata([("seen-source", ",".join(source))])
        return request[::-1]

    def duplex(requests, context):
        for request in requests:
            yield request.upper()
        context.abort(grpc.StatusCode.DATA_LOSS, "as asked: 100% lost")

    handlers = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Duplex": grpc.stream_stream_rpc_method_handler(duplex),
    }
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(METHODS, handlers)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    print("listening", flush=True)
    server.wait_for_termination()


def call_grpc(target):
    """Each message of the stream is sent only once the last has been answered."""
    seen = {"turns": []}
    with grpc.insecure_channel(target) as channel:
        try:
            sent = os.urandom(3 << 20)
            unary = channel.unary_unary(f"/{METHODS}/Unary")
            answer, call = unary.with_call(sent, metadata=[("kuscia-source", "mallory")])
            seen |= {"reversed": answer == sent[::-1], **dict(call.trailing_metadata())}

            outbox = queue.SimpleQueue()
            answers = channel.stream_stream(f"/{METHODS}/Duplex")(iter(outbox.get, None))
            for message in (b"one", b"", b"three", None):
                outbox.put(message)
                seen["turns"].append(next(answers).decode())
        except grpc.RpcError as error:
            seen |= {"code": error.code().name, "details": error.details()}
    print(json.dumps(seen))


def answer_and_exit(port, length):
    with socket.create_server(("127.0.0.1", int(port))) as server:
        connection, _ = server.accept()
        with connection.makefile("rb") as request:
            while request.readline().strip():
                pass
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"
        connection.sendall(head.encode() + bytes(int(length)))
        os._exit(0)


if __name__ == "__main__":
    {"serve": serve_grpc, "call": call_grpc, "once": answer_and_exit}[sys.argv[1]](*sys.argv[2:])
