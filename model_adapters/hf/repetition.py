"""Proposes draft tokens for speculative decoding of a reply that repeats itself.

A model checks a sequence of draft tokens in one pass, at little more than the cost of one token. A wrong draft is
dropped, so the reply is the one that it would have written anyway.
"""

from collections.abc import Sequence
from itertools import cycle, islice

_MATCH_LENGTHS = (64, 32, 16, 8, 4)  # tokens; a longer repeated suffix yields a longer draft


def propose_continuation(tokens: Sequence[int]) -> list[int]:
    """Return the tokens that followed the previous occurrence of the reply's suffix, if there is one."""
    text = "".join(map(chr, tokens))  # for the speed of `rfind`; no vocabulary is as large as Unicode
    for length in _MATCH_LENGTHS:
        if len(text) > length and (start := text.rfind(text[-length:], 0, -1)) >= 0:
            return list(islice(cycle(tokens[start + length :]), length))
    return []
