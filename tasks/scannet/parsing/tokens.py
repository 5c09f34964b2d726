"""The two text normalizations that the ScanNet benchmarks apply before scoring."""

import re

from num2words import num2words

# Stanford's PTB tokenizer needs Java. For plain English, this yields its tokens without the punctuation.
_TOKEN = re.compile(
    r"\bcan(?=not\b)|\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\bo'\w+|\d+(?:[.,:]\d+)+|\w+(?:[-/]\w+)*|[^\w\s.,;:!?'\"`-]"
)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_SPELLINGS = {
    **dict.fromkeys(("letf", "let"), "left"),
    **dict.fromkeys(("rigth", "rght"), "right"),
    **dict.fromkeys(("oclock", "o' clock"), "o'clock"),
    **{"tehre": "there", "behine": "behind", "chai": "chair", "wasing": "washing", "waslked": "walked"},
    **{"none": "zero", "backwards": "backward"},
    **{str(number): num2words(number) for number in (*range(21), 23)},
}
_SPELLING_KEY = re.compile(rf"\b(?:{'|'.join(_SPELLINGS)})\b")


def tokenize_ptb(text: str) -> str:
    """Return the tokens that BLEU, CIDEr and ROUGE-L count, in lower case and joined by spaces."""
    return " ".join(_BRACKETS.get(token, token) for token in _TOKEN.findall(text.lower().translate(_STRAIGHT_QUOTES)))


def normalize_sqa3d(text: str) -> str:
    """Return SQA3D's normal form: no articles or periods, small numbers in words, and known typos corrected."""
    text = re.sub(r"[^a-z0-9,'\s:-]", "", " ".join(text.lower().translate(_STRAIGHT_QUOTES).split()))
    text = _SPELLING_KEY.sub(lambda match: _SPELLINGS[match[0]], text)
    text = re.sub(r"\b([a-z]+)\d\b", r"\1", text)
    return " ".join(re.sub(r"\b(?:an?|the) (?=[a-z])", "", text).split())
