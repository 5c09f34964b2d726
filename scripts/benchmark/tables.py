"""The measurements as Markdown tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from .context import Measurement

_Row = Mapping[str, Measurement]
_PROCESS_KEYS = ("seconds", "cpu_seconds", "peak_mb")


def format_sections(rows: Mapping[str, _Row]) -> dict[str, str]:
    """Return each table by its name. A table without measurements is empty."""
    comparisons = {name: row for name, row in rows.items() if "requests" in next(iter(row.values()))}
    training = [row for row in comparisons.values() if "pgt-train" in row]
    scoring = [row for row in comparisons.values() if row not in training]
    others = [row for name, row in rows.items() if name not in (*comparisons, "width")]
    headings = ["Input", "Runner", "Whole, s", "Ratio", "Working, s", "Ratio"]
    return {
        "scoring": _format_table([*headings, "Same replies"], _iterate_comparison_cells(scoring), 2),
        "training": _format_table(headings, _iterate_comparison_cells(training), 2),
        "width": _format_table(
            ["Feature", "Small input", "Seconds", "Large input", "Seconds", "Peak MB"],
            ([label, *_format_sizes(sizes)] for label, sizes in rows.get("width", {}).items()),
        ),
        "commands": _format_table(["Command", "Seconds", "Peak MB"], _iterate_command_cells(others)),
    }


def _format_table(headings: Sequence[str], lines: Iterable[Sequence[object]], text_column_count: int = 1) -> str:
    rule = ["---"] * text_column_count + ["--:"] * (len(headings) - text_column_count)
    body = [cells[: len(headings)] for cells in lines]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in (headings, rule, *body)) if body else ""


def _iterate_comparison_cells(rows: Iterable[_Row]) -> Iterator[list[str]]:
    for row in rows:
        reference = next(iter(row.values()))
        description = "{input}: {requests} questions, {pictures_shown} images, {pictures} distinct".format(**reference)
        for runner, measurement in row.items():
            is_reference, factor = measurement is reference, measurement.get("extrapolation_factor")
            cells = [description * is_reference, runner + (f" (1/{factor:.3g} measured)" if factor else "")]
            for key in ("seconds", "working"):
                cells += [f"{measurement[key]:.1f}", "" if is_reference else f"{measurement[key] / reference[key]:.2f}"]
            has_replies = "same_replies" in measurement
            yield [*cells, "{same_replies} of {compared_replies}".format(**measurement) if has_replies else ""]


def _format_sizes(sizes: _Row) -> Iterator[str]:
    for measurement in sizes.values():
        working = f" ({measurement['working']:.1f})" if "working" in measurement else ""
        yield from (measurement["input"], f"{measurement['seconds']:.1f}{working}")
    yield str(sizes["large"]["peak_mb"])


def _iterate_command_cells(rows: Iterable[_Row]) -> Iterator[list[object]]:
    for row in rows:
        for label, measurement in row.items():
            details = "".join(f"; {key} {value}" for key, value in measurement.items() if key not in _PROCESS_KEYS)
            seconds = f"{measurement['seconds']:.1f}" if "seconds" in measurement else ""
            yield [label + details, seconds, measurement.get("peak_mb", "")]
