"""BLEU and CIDEr, which need all of a task's replies at once. pycocoevalcap computes them from our tokens."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from pgt_bench.extras import require_extra
from pgt_bench.parsing.answer_kinds import Metric
from pgt_bench.types.records import Sample

if TYPE_CHECKING:
    from pgt_bench.scoring.intervals import Floats

type _Texts = tuple[str, tuple[str, ...]]  # a reply and its references, as tokens joined by spaces
_MAX_NGRAM_ORDER = 4


def build_corpus_metrics(
    get_texts: Callable[[Sample], _Texts], suffix: str = "", *, is_main: bool
) -> dict[str, Metric]:
    """Return CIDEr and BLEU-1 to BLEU-4, with `suffix` after their names. `is_main` applies to CIDEr."""
    metrics = {
        f"cider{suffix}": Metric(
            official_name=f"CIDEr{suffix}",
            is_main=is_main,
            maximum=10.0,
            compute_terms=lambda samples: _score_corpus(tuple(map(get_texts, samples)))[0],
        )
    }
    for order in range(1, _MAX_NGRAM_ORDER + 1):
        metrics[f"bleu_{order}{suffix}"] = Metric(
            official_name=f"BLEU-4{suffix}" if order == 4 else "",
            compute_terms=lambda samples: _score_corpus(tuple(map(get_texts, samples)))[1],
            compute_value=partial(_compute_bleu, order),
        )
    return metrics


@lru_cache(maxsize=4)  # five metrics share a corpus, and true boxes give the same one at both thresholds
def _score_corpus(corpus: Sequence[_Texts]) -> tuple[Floats, Floats]:
    """Return each item's (CIDEr, 1), and its BLEU counts: length, closest reference length, n-grams, matches."""
    require_extra("scannet", "CIDEr")
    import numpy as np
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
    from pycocoevalcap.cider.cider import Cider

    references = {index: list(texts) for index, (_, texts) in enumerate(corpus)}
    _, ciders = Cider().compute_score(references, {index: [reply] for index, (reply, _) in enumerate(corpus)})
    statistics = (cook_test(reply, cook_refs(texts), "closest") for reply, texts in corpus)
    counts = [[item["testlen"], item["reflen"], *item["guess"], *item["correct"]] for item in statistics]
    return np.column_stack([ciders, np.ones(len(corpus))]), np.array(counts, np.float64)


def _compute_bleu(order: int, sums: Floats) -> float:
    """A corpus has the BLEU of a single sentence with the summed counts."""
    from pycocoevalcap.bleu.bleu_scorer import BleuScorer

    length, reference_length, *counts = sums.tolist()
    ngrams, matches = counts[:_MAX_NGRAM_ORDER], counts[_MAX_NGRAM_ORDER:]
    scorer = BleuScorer(n=_MAX_NGRAM_ORDER)
    scorer.ctest = [{"testlen": length, "reflen": [reference_length], "guess": ngrams, "correct": matches}]
    return float(scorer.compute_score("closest")[0][order - 1])
