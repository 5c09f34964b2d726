"""Print how often the reply parser agrees with reference labels of real replies (docs/reference/replies.md).

Its directory holds cvbench_gpt-4.1.jsonl, blink.jsonl and prose_counts.jsonl.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pgt_bench.errors import InputError
from pgt_bench.inputs import read_json_lines
from pgt_bench.parsing import grade
from pgt_bench.parsing.words import parse_number
from pgt_bench.types import Answer

ReplyRecord = dict[str, Any]


def measure_cvbench(rows: Sequence[ReplyRecord]) -> dict[str, float]:
    grades = [grade(row["reply"], Answer("option", row["answer"], tuple(row["options"]))) for row in rows]
    return {
        "agrees": fmean([actual.correct == row["judged_correct"] for actual, row in zip(grades, rows, strict=True)]),
        "unparsed": fmean([actual.parsed is None for actual in grades]),
        "our accuracy": fmean([actual.correct for actual in grades]),
        "judged accuracy": fmean([row["judged_correct"] for row in rows]),
    }


def measure_blink(rows: Sequence[ReplyRecord]) -> dict[str, float]:
    # These rows have no ground truth, and the target does not affect parsing.
    pairs = [(grade(row["reply"], Answer("option", "A", tuple(row["options"]))).parsed, row["read_as"]) for row in rows]
    return {
        "agrees": fmean([actual == reference for actual, reference in pairs]),
        "other letter": fmean([None not in (actual, reference) and actual != reference for actual, reference in pairs]),
        "only we read it": fmean([reference is None and actual is not None for actual, reference in pairs]),
        "only they read it": fmean([actual is None and reference is not None for actual, reference in pairs]),
    }


def measure_prose_counts(rows: Sequence[ReplyRecord]) -> dict[str, float]:
    counts = [grade(row["reply"], Answer("number", "0"), question=row["question"]).parsed for row in rows]
    pairs = [(count, parse_number(row["read_as"] or "")) for count, row in zip(counts, rows, strict=True)]
    return {
        "agrees": fmean([actual == reference for actual, reference in pairs]),
        "contradicts": fmean([actual not in (None, reference) for actual, reference in pairs]),
        "unparsed": fmean([actual is None for actual, _ in pairs]),
    }


def print_report(directory: Path) -> None:
    measures = {
        "cvbench_gpt-4.1.jsonl": measure_cvbench,
        "blink.jsonl": measure_blink,
        "prose_counts.jsonl": measure_prose_counts,
    }
    for name, measure in measures.items():
        lines = list(read_json_lines(directory / name))
        print(name)
        for part, remainders in (("all lines", (0, 1)), ("even lines", (0,)), ("odd lines", (1,))):
            if rows := [row for line_number, row in lines if line_number % 2 in remainders]:
                fractions = ", ".join(f"{label} {fraction:.2%}" for label, fraction in measure(rows).items())
                print(f"  {part} ({len(rows)}): {fractions}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds cvbench_gpt-4.1.jsonl, blink.jsonl and prose_counts.jsonl")
    try:
        print_report(parser.parse_args().directory)
    except InputError as error:
        parser.error(str(error))
