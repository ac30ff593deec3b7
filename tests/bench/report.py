"""Prints a row's medians, ranges, ratios and verdicts."""

from fractions import Fraction
from statistics import median

from .model import Figure, Results, Row


def print_row(name: str, row: Row, results: Results) -> None:
    doubts = sorted({sample.doubt for sample in results.ours + results.peer if sample.doubt})
    table = [["", "Sotto (min-max)", f"{row.peer_name} (min-max)", "ratio", "target", ""]]
    table += [_cells(figure, results, trusted=not doubts) for figure in results.ours[0].values]
    if not row.peer_name:
        table = [cells[:2] for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]

    print(f"\n{name}: {row.title}; median of {len(results.ours)}")
    for cells in table:
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"  {'   '.join(padded)}".rstrip())
    if row.peer_name and not row.peer:
        print(f"  {row.peer_name} is not installed, so Sotto's figures stand alone.")
    for doubt in doubts:
        print(f"  Not judged: {doubt}.")
    print(end="", flush=True)


def _cells(figure: Figure, results: Results, trusted: bool) -> list[str]:
    ours = [sample.values[figure] for sample in results.ours]
    peer = [sample.values[figure] for sample in results.peer]
    ratio = median(ours) / median(peer) if peer and median(peer) else None
    return [
        figure.name,
        _spread(ours, figure.unit),
        _spread(peer, figure.unit),
        _ratio(ratio),
        figure.target or "-",
        _verdict(ratio if trusted else None, figure.target),
    ]


def _verdict(ratio: float | None, target: str | None) -> str:
    if target is None:
        return ""
    if ratio is None:
        return "not judged"
    return "met" if ratio <= Fraction(target) else "missed"


def _spread(values: list[float], unit: str) -> str:
    if not values:
        return "-"
    return f"{_number(median(values))} {unit} ({_number(min(values))}-{_number(max(values))})"


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"1/{_number(1 / ratio)}" if 0 < ratio < 0.5 else f"{ratio:.3f}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
