"""Markup removal for replies."""

import re
import unicodedata

_ANSWER_KEY = r"(?:(?:final|correct)[_ ]?)?(?:answer|choice|option|letter|count|result|prediction|答案)"
# Applied in order. Every answer delimiter is rewritten to "Answer:", so that one rule reads them all.
_REWRITES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"(?<=\S)\s{0,4}\n(?:user|human):[\s\S]*", ""),  # the model generated the next user turn
        (r"\A(\S{1,20}(?: \S{1,20})?)\s{0,4}\nquestion:[\s\S]*", r"\1"),  # or the next question
        (r"\\[dt]?frac ?\{(\d{1,9})\}\{(\d{1,9})\}", r" \1/\2"),
        (r"\bor [$\\(]{0,2}\\boxed", "or "),
        (r"\\boxed ?\{((?:[^{}]|\{[^{}]{0,200}+\}){0,200}+)\}(?![$\\)]{0,2} or )", r"\nAnswer: \1\n"),
        (r"<answer>|<\|begin_of_box\|>|\\(?:boxed|fbox)\b", "\nAnswer: "),
        (rf"[\"']{_ANSWER_KEY}[\"'] ?:", "\nAnswer: "),
        (r",(?=\s{0,20}[\"'](?!y[\"'])\w{1,30}[\"'] ?:)", "\n"),  # the next key of a JSON object
        (r"</?(?-i:b|i|u|em|strong|code|span)>", ""),
        (r"<\|[^<>]{1,40}\|>|</?(?:(?-i:s|p)|[be]os|pad|answer|\w{1,20}_\w{1,20})>|<br ?/?>", "\n"),
        (r"\[/?INST\]|```[a-z]{0,10}\n|\\n(?-i:(?![a-z]))", "\n"),
        (r"\A\s*assistant ?[:\n]", ""),
        (r"\\(?:text[a-z]{0,2}|math[a-z]{2,4}|left|right|quad|displaystyle)\b|\\[()\[\],;! ]", " "),
        (r"(?m:^[ \t]{0,8}(?:[-+•>]|#{1,6}) )", ""),
        (r"[*`$\\\"“”{}\u200b\ufeff]|(?<![^\W_])[_']|[_'](?![^\W_])", ""),
        (r"[^\S\n]+", " "),
        (r" ?\n\s*", "\n"),
    )
]
_JSON_ESCAPE = re.compile(r"\\u(?!d[89a-f])([0-9a-f]{4})", re.I)  # a lone surrogate cannot be encoded
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")  # NFKC would turn "1½" into "11/2"
_PUNCTUATION = str.maketrans("\u2018\u2019\u2212\u2013\u2044、【】「」", "''--/,[]()") | {ord("。"): ". "}
_ALREADY_PLAIN = re.compile(r"(?!(?i:assistant))[A-Za-z0-9.,:()]+(?: [A-Za-z0-9.,:()]+)*")


def strip_markup(text: str) -> str:
    """Return `text` without special tokens, Markdown, LaTeX and JSON punctuation, and with single spaces."""
    if _ALREADY_PLAIN.fullmatch(text):
        return text
    text = _JSON_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    text = _VULGAR_FRACTION.sub(" ", text)
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()
