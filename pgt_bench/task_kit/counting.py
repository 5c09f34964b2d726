"""Answer design for counting tasks.

Counts form fixed groups of three, such as 4, 5 and 6. A group is a question's options, and a twin's answers are any two
of them, so neither the value nor the rank of an option predicts the answer.
"""

from pgt_bench.errors import InputError

COUNT_GROUP_SIZE = 3
NUMBER_INSTRUCTIONS = ("Answer with a number only.", "Reply with just the number.", "Give the count in digits only.")


def group_counts(task: str, counts: list[int]) -> list[list[int]]:
    levels = sorted(set(counts))
    if len(levels) % COUNT_GROUP_SIZE:
        raise InputError(f"Task {task}: 'counts' must hold a multiple of {COUNT_GROUP_SIZE} different values.")
    return [levels[start : start + COUNT_GROUP_SIZE] for start in range(0, len(levels), COUNT_GROUP_SIZE)]
