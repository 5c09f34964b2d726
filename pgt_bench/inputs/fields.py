"""Pydantic types for text fields that an editor or a converter may have saved as a number or a boolean."""

import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator

from pgt_bench.inputs.json_files import convert_to_text


def _validate_verbatim(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("it is empty")
    return convert_to_text(value)


def _normalize_text(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = convert_to_text(value)
    if not isinstance(value, str):
        return text.removesuffix(".0") if isinstance(text, str) else text
    return unicodedata.normalize("NFKC", value).strip()


# Prompt or training text: unchanged from the file, and never blank.
Verbatim = Annotated[str, BeforeValidator(_validate_verbatim)]
# Text that is looked up or compared, such as a label: 3 and 3.0 are equal, as are true and yes.
Text = Annotated[str, BeforeValidator(_normalize_text)]
CASE_INSENSITIVE = BeforeValidator(
    lambda value: text.lower() if isinstance(text := _normalize_text(value), str) else text
)
