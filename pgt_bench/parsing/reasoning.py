"""Removal of reasoning blocks from replies."""

import re

_NAME = r"(?:\w{1,20}[:_])?(?:think(?:ing)?|thoughts?|reason(?:ing)?|analysis|reflection|scratchpad)"
# Opening and closing delimiters. The first rows are naming schemes, and the others belong to one model family each.
_DELIMITERS = (
    (rf"<{_NAME}>|◁{_NAME}▷|\[{_NAME}\]", rf"</{_NAME}>|◁/{_NAME}▷|\[/{_NAME}\]"),
    (
        rf"<\|(?!end|stop)(?:begin_of_)?{_NAME}(?:_start|_begin)?\|>",
        rf"<\|(?:(?:/|end_of_|end_|stop_){_NAME}|{_NAME}_end)\|>",
    ),
    (r"<\|channel>", r"<channel\|>"),  # Gemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (r"<\|channel\|>analysis", r"<\|channel\|>final(?:<\|message\|>)?|assistantfinal"),  # gpt-oss
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (r"\AThinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama
    (rf"\A\s*```{_NAME}\n", rf"\A\s*```{_NAME}\n[\s\S]*?```"),  # a code fence, which closes like any other
)
_REASONING_START = re.compile("|".join(opening for opening, _ in _DELIMITERS), re.I)
_REASONING_END = re.compile("|".join(closing for _, closing in _DELIMITERS), re.I)


def strip_reasoning(text: str) -> str | None:
    """Return the text after the last reasoning block, or None if one is unclosed. The opening tag is optional."""
    *blocks, rest = _REASONING_END.split(text)
    if _REASONING_START.search(rest):
        return None
    if blocks and not rest.strip() and (opening := _REASONING_START.search(text)):
        return text[: opening.start()].strip()  # the answer came first and the reasoning after it
    return rest.strip()
