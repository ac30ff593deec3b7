"""The rows, in the order in which they run. A new row is a module here and a line below."""

from collections.abc import Callable

from ..model import Programs, Row
from . import memory, psi, restart, start

ROWS: dict[str, Callable[[Programs], Row]] = {
    "start": start.row,
    "memory": memory.row,
    "restart": restart.row,
    "psi": psi.row,
}
