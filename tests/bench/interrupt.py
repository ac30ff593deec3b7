"""Turns a signal into one exception, which never lands in the middle of a clean-up."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_holds = 0
_pending: int | None = None


def install() -> None:
    for number in _SIGNALS:
        signal.signal(number, _on_signal)


@contextmanager
def held() -> Iterator[None]:
    """Puts off the exception until the block ends. Children would inherit a signal mask."""
    global _holds
    _holds += 1
    try:
        yield
    finally:
        _holds -= 1
        _exit_if_due()


def _on_signal(number: int, _frame: FrameType | None) -> None:
    global _pending
    _pending = number
    _exit_if_due()


def _exit_if_due() -> None:
    global _holds
    if _pending is not None and not _holds:
        _holds += 1  # For good: a second Ctrl-C must not cut the unwinding short.
        raise SystemExit(128 + _pending)
