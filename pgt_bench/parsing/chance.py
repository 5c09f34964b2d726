"""The accuracy of giving the same reply to every question."""

from collections import Counter
from collections.abc import Hashable, Sequence

from pgt_bench.grouping import group_by
from pgt_bench.hashing import create_rng
from pgt_bench.parsing.generic_kinds import normalize_constant_reply
from pgt_bench.parsing.kind_registry import get_answer_kind
from pgt_bench.types import Answer


def estimate_constant_score(answers: Sequence[Answer]) -> float:
    """Estimate the accuracy of the best constant reply on further answers from the same distribution.

    `constant_answer_score` overestimates it on few answers, because it selects and scores the reply on the same ones.
    These two estimates never score a reply on an answer that selected it. Both are biased low, so the higher is used.
    """
    shuffled = create_rng("constant answer").sample(list(answers), len(answers))
    folds = shuffled[::2], shuffled[1::2]
    held_out_hits = 0  # two-fold cross-validation, which is accurate when one answer dominates
    for selection, held_out in (folds, folds[::-1]):
        for best_reply, _ in count_constant_hits(selection, selection).most_common(1):
            held_out_hits += count_constant_hits(held_out, selection)[best_reply]
    # Reusing one answer's correct reply on all the others, which is accurate when the answers are balanced.
    hits = count_constant_hits(answers, []).values()
    reuse_score = sum(count * (count - 1) for count in hits) / max(1, sum(hits) * (len(answers) - 1))
    return max(held_out_hits / len(answers), reuse_score)


def count_constant_hits(answers: Sequence[Answer], selection: Sequence[Answer]) -> Counter[Hashable]:
    """Count the `answers` for which each constant reply is correct. Kinds propose further replies from `selection`."""
    hits: Counter[Hashable] = Counter()
    for name, kind_answers in group_by(answers, lambda answer: answer.kind).items():
        kind = get_answer_kind(name)
        if kind.propose_constant_replies:
            proposed = kind.propose_constant_replies([answer for answer in selection if answer.kind == name])
            hits.update({reply: sum(map(is_correct, kind_answers)) for reply, is_correct in proposed.items()})
        list_replies = kind.list_correct_replies or (lambda answer: [normalize_constant_reply(answer.target)])
        hits.update(reply for answer in kind_answers for reply in dict.fromkeys(list_replies(answer)))
    return hits
