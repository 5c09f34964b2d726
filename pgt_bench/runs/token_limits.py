"""The token limits that apply when `max_tokens` is not set.

Most replies are a few tokens, and a small model that repeats itself would fill any limit. So the limit starts low,
and a request whose reply reaches it is retried with a higher one.
"""

import re

TOKEN_LIMITS = (96, 512, 4096)


def get_next_token_limit(text: str, limit: int) -> int | None:
    """Return the limit for retrying a reply that was truncated at `limit`, or None if more tokens would not help."""
    is_first = limit == TOKEN_LIMITS[0]
    # A short numbered list may be a model counting objects; a long one is a repetition loop.
    if limit == TOKEN_LIMITS[-1] or _has_repeating_suffix(text if is_first else re.sub(r"\d+", "0", text)):
        return None
    return TOKEN_LIMITS[1] if is_first and "<think" not in text else TOKEN_LIMITS[-1]


def _has_repeating_suffix(text: str) -> bool:
    """Whether the second half of `text` repeats one substring at least three times."""
    suffix = text[len(text) // 2 :]
    return any(suffix[period:] == suffix[:-period] for period in range(1, len(suffix) // 3 + 1))
