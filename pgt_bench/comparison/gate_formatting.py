"""Formats the gate's result as text blocks or JUnit XML."""

from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from pgt_bench.comparison.bounds import Bound
from pgt_bench.comparison.comparison_formatting import (
    CHANGE_HEADINGS,
    describe_units,
    format_change_cells,
    format_score,
)
from pgt_bench.comparison.formatting import Block, BulletList, Heading, TextTable, escape_unprintable
from pgt_bench.comparison.gate import GateResult, ScoreCheck
from pgt_bench.errors import PgtBenchError
from pgt_bench.runs.redaction import redact_paths

_JUNIT_SUITE = "pgt-bench check"


def build_gate_blocks(gate: GateResult) -> Iterator[Block]:
    checks = gate.checks
    failures = [(check.row.subject, _describe_failure(check)) for check in checks if check.failed]
    failures += [(bound.label, _describe_bound(bound)) for bound in gate.bounds if bound.failed]
    if failures:
        verdict = f"FAIL: {', '.join(dict.fromkeys(subject for subject, _ in failures))}"
    else:
        passed = "PASS: no regression found" if checks else "PASS: every score is within its limit"
        verdict = passed if gate.can_fail else "NOT CHECKED"
    if gate.changed_images:
        verdict += f" (the images differ from the baseline's in {', '.join(gate.changed_images)})"
    yield Heading(verdict)
    yield BulletList([*gate.runs, *(f"{subject}: {reason}" for subject, reason in failures)])
    if not gate.can_fail:
        yield describe_missing_power(gate)
        yield BulletList(gate.notes)
        return
    if not checks:
        yield BulletList([f"{bound.label}: {_describe_bound(bound)}" for bound in gate.bounds if not bound.failed])
        return
    headings = [*CHANGE_HEADINGS, "smallest drop", "result"]
    cells = [[*format_change_cells(check.row), _format_smallest_drop(check), _format_result(check)] for check in checks]
    yield TextTable(
        headings, cells, text_columns=(0, len(headings) - 1), optional_columns=("gained", "lost", "n", "before")
    )
    yield _describe_detectable_drop(gate.overall, checks)
    yield " ".join([describe_units(len(checks)), *_describe_limits(gate)])
    yield BulletList(gate.notes)


def describe_missing_power(gate: GateResult) -> str:
    return f"No drop could fail the gate on these items. {gate.suggest_remedy()}"


def describe_sensitivity(gate: GateResult) -> str:
    """Describe what later checks against a new baseline can detect. `gate` is the baseline checked against itself."""
    if not gate.can_fail:
        return f"{describe_missing_power(gate)} Until then, `pgt-bench check` exits with 2."
    # A run compared with itself has no gains, whereas a later run's gains are noise that raises the threshold.
    return f"{_describe_detectable_drop(gate.overall, gate.checks)} This holds if no item is gained."


def build_error_blocks(error: PgtBenchError) -> list[Block]:
    return [Heading("NOT CHECKED"), BulletList([line.strip() for line in redact_paths(str(error)).splitlines()])]


def _describe_failure(check: ScoreCheck) -> str:
    row = check.row
    change = row.difference["value"]
    scores = f"from {format_score(row.before['value'], row.metric)} to {format_score(row.after['value'], row.metric)}"
    evidence = f"{row.lost} items lost, {row.gained} gained, p = {row.corrected_p_value:.2g}"
    return f"It {'rose' if change > 0 else 'dropped'} {100 * abs(change):.1f} points, {scores} ({evidence})."


def _describe_bound(bound: Bound) -> str:
    relation = "within" if not bound.failed else "under" if bound.side == "floor" else "over"
    value, limit = (format_score(number, bound.metric) for number in (bound.value, bound.limit))
    return f"Its {value} is {relation} the {bound.side} of {limit}."


def _format_result(check: ScoreCheck) -> str:
    if check.failed:
        return "FAIL, worse"
    if check.row.verdict == "worse":
        return "pass, within tolerance"
    if check.smallest_drop is None:
        return "cannot fail"
    return f"pass, {check.row.verdict}" if check.row.verdict in ("better", "leans worse") else "pass"


def _format_smallest_drop(check: ScoreCheck) -> str:
    return "none" if check.smallest_drop is None else _format_drop(check.smallest_drop)


def _format_drop(drop: float) -> str:
    """Return `drop` in points, rounded up, so that the printed drop is detected too."""
    return f"{ceil(round(1000 * drop, 6)) / 10:.1f}"


def _describe_detectable_drop(overall: ScoreCheck, checks: Sequence[ScoreCheck]) -> str:
    """Describe the smallest drop that fails the gate, overall and in single tasks."""
    tasks = [check for check in checks if check.row.kind == "task" and check is not overall]
    if overall.smallest_drop is None:
        return f"No drop in {overall.row.subject} is significant on {overall.row.n:,} items."
    points = _format_smallest_drop(overall)
    description = f"The smallest drop that the gate detects on {overall.row.n:,} items is {points} points"
    if drops := [check.smallest_drop for check in tasks if check.smallest_drop is not None]:
        drop_range = dict.fromkeys(map(_format_drop, (min(drops), max(drops))))
        description += f" overall, or {' to '.join(drop_range)} points in one task"
    description += ", even if whole clusters are lost; smaller drops can pass"
    if undetectable := [check.row.label for check in tasks if check.smallest_drop is None]:
        description += f". On their own, these tasks could show no drop: {', '.join(undetectable)}"
    return f"{description}."


def _describe_limits(gate: GateResult) -> Iterator[str]:
    if tolerance := gate.overall.tolerance:
        yield f"Tolerance: {100 * tolerance:g} points."
    for side in ("floor", "ceiling"):
        bounds = [bound for bound in gate.bounds if bound.side == side]
        if limits := [f"{bound.label} {format_score(bound.limit, bound.metric)}" for bound in bounds]:
            yield f"{side.capitalize()}s: {', '.join(limits)}."


class _JUnitCase(NamedTuple):
    name: str
    status: Literal["failure", "error"] | None
    message: str
    output: str = ""


def format_gate_junit(gate: GateResult) -> str:
    """Return XML with one test case for each score, floor and ceiling."""
    context = " ".join([*(f"{run}." for run in gate.runs), *gate.notes])
    if not gate.can_fail:
        return _format_junit([_JUnitCase("check", "error", describe_missing_power(gate))], context)
    bounds = [
        _JUnitCase(f"{bound.label} {bound.side}", "failure" if bound.failed else None, _describe_bound(bound))
        for bound in gate.bounds
    ]
    return _format_junit([*map(_build_case, gate.checks), *bounds], context)


def _build_case(check: ScoreCheck) -> _JUnitCase:
    cells = zip(CHANGE_HEADINGS, format_change_cells(check.row), strict=True)
    output = f"{', '.join(f'{heading} {cell}' for heading, cell in cells)}. {_describe_detectable_drop(check, [])}"
    return _JUnitCase(check.row.label, "failure" if check.failed else None, _describe_failure(check), output)


def is_gate_junit(path: Path) -> bool:
    with path.open(encoding="utf-8") as file:
        return f'<testsuites name="{_JUNIT_SUITE}"' in file.read(200)


def format_error_junit(error: PgtBenchError) -> str:
    return _format_junit([_JUnitCase("check", "error", " ".join(redact_paths(str(error)).split()))])


def _format_junit(cases: Sequence[_JUnitCase], context: str = "") -> str:
    statuses = [case.status for case in cases]
    counts = {"tests": len(cases), "failures": statuses.count("failure"), "errors": statuses.count("error")}
    attributes = {"name": _JUNIT_SUITE, **{name: str(count) for name, count in counts.items()}}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname="pgt-bench", name=escape_unprintable(case.name))
        if case.status:
            ElementTree.SubElement(
                element, case.status, message=escape_unprintable(case.message)
            ).text = escape_unprintable(case.message)
        if case.output:
            ElementTree.SubElement(element, "system-out").text = escape_unprintable(case.output)
    if context:
        ElementTree.SubElement(suite, "system-out").text = escape_unprintable(context)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
