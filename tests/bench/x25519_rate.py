"""A program that prints libsodium's X25519 multiplications a second on one core.

Arguments: the core, and the time.monotonic() at which to begin and to end.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable

_BATCH = 100
_OVERHEAD_S = 0.1


def seconds_per_call(call: Callable[..., int], until: float) -> float:
    product, secret, point = ctypes.create_string_buffer(32), os.urandom(32), os.urandom(32)
    calls, began = 0, time.monotonic()
    while not calls or time.monotonic() < until:
        for _ in range(_BATCH):
            if call(product, secret, point) < 0:
                sys.exit("libsodium refused a point")
        calls += _BATCH
    return (time.monotonic() - began) / calls


def main() -> None:
    core, begin, end = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
    os.sched_setaffinity(0, {core})
    sodium = ctypes.CDLL("libsodium.so.23")
    # Without this, libsodium keeps to its slower, portable code.
    if sodium.sodium_init() < 0:
        sys.exit("libsodium did not start")

    time.sleep(max(0, begin - time.monotonic()))
    gross = seconds_per_call(sodium.crypto_scalarmult, end)
    # This function ignores the arguments and returns a constant, so it costs only Python's share.
    overhead = seconds_per_call(sodium.crypto_scalarmult_bytes, time.monotonic() + _OVERHEAD_S)
    print(1 / (gross - overhead))


if __name__ == "__main__":
    main()
