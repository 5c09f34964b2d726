"""Sentences that differ only in the classes that they name can share rewrites."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from pgt_bench.data_engine.rephrase_prompts import Sentence
from pgt_bench.data_engine.rewrite_validation import find_rejection_reason
from pgt_bench.hashing import create_rng
from pgt_bench.scenes.labels import add_article, is_plural
from pgt_bench.tasks.probes.parsing.classes import get_known_classes


class Template(NamedTuple):
    pattern: str  # the sentence with a slot for each class
    names: tuple[str, ...]  # the class names in the slots


def extract_template(sentence: str) -> Template:
    """A plural stays in the pattern, because the words around it agree with it."""
    names = tuple(dict.fromkeys(match["name"] for match in _compile_class_pattern().finditer(sentence)))
    return Template(_replace_class_names(sentence, names, [f"[{slot}]" for slot in range(len(names))]), names)


def build_rewrite_lookup(accepted: Mapping[Sentence, str], seed: int) -> Callable[[Sentence], str | None]:
    """Return a function that fills a rewrite of a sentence's template with its classes, and validates the result."""
    rewrites_by_template = defaultdict(list)
    for sentence, rewrite in accepted.items():
        pattern, names = extract_template(sentence.text)
        rewrites_by_template[sentence.task, pattern].append((rewrite, names))

    @lru_cache(maxsize=4096)
    def get_rewrite(sentence: Sentence) -> str | None:
        pattern, names = extract_template(sentence.text)
        if not (candidates := rewrites_by_template.get((sentence.task, pattern))):
            return None
        rewrite = _replace_class_names(*create_rng("borrowing", seed, sentence).choice(candidates), names)
        return None if find_rejection_reason(sentence.text, rewrite) else rewrite

    return get_rewrite


def _replace_class_names(text: str, old: Sequence[str], new: Sequence[str]) -> str:
    replacements = dict(zip(old, new, strict=True))

    def replace_match(match: re.Match[str]) -> str:
        if not (name := replacements.get(match["name"])):
            return match[0]
        return match["article"][0] + add_article(name)[1:] if match["article"] else name

    return _compile_class_pattern().sub(replace_match, text)


@cache
def _compile_class_pattern() -> re.Pattern[str]:
    names = sorted((name for name in get_known_classes() if not is_plural(name)), key=lambda name: (-len(name), name))
    return re.compile(rf"\b(?P<article>[Aa]n? )?(?P<name>{'|'.join(map(re.escape, names))})\b")
