"""Reading a reply that should give the ID of one described object."""

import re
from collections.abc import Container

from pgt_bench.parsing.conclusion import read_conclusion

from .claims import ID, canonicalize_text, find_ids, is_undecided, normalize_reply, remove_questions
from .classes import find_classes
from .ids import find_id_mentions, remove_inventory, select_id

_NO_MATCH = re.compile(r"\b(?:no object|nothing|none(?: of (?:them|the objects))?) (?:fits?|match(?:es)?)\b")


def find_described_class(question: str) -> list[str]:
    """Return the class of the object that `question` describes in quotes, or [] if it is unknown."""
    description = question.partition('"')[2].partition("\n")[0].lower()
    subject = re.split(r"\b(?:that|which|object)\b", description, maxsplit=1)[0]
    return [mention.name for mention in find_classes(subject)[:1]]


def read_single_id(reply: str, question: str, cut_off: bool, scene_ids: Container[int] | None = None) -> int | None:
    """Return the ID that `reply` concludes with. An ID outside `scene_ids` counts only if no other is named."""
    labels = find_described_class(question)
    reply = normalize_reply(reply)
    full_text = canonicalize_text(reply)
    mentions = find_id_mentions(full_text)
    # An ID that the whole reply denies, or uses only as a landmark beside other IDs, is no answer in any part of it.
    mentions = [mention for mention in mentions if not mention.is_landmark] or mentions
    excluded = find_ids(full_text).difference(*(mention.ids for mention in mentions))

    def read_id(text: str) -> int | None:
        text = remove_questions(canonicalize_text(text))
        if is_undecided(text) or _NO_MATCH.search(text):
            return None
        text = remove_inventory(text)
        if scene_ids is not None and any(object_id in scene_ids for object_id in find_ids(text)):
            text = ID.sub(lambda match: match[0] if int(match[1]) in scene_ids else "", text)
        return None if (object_id := select_id(text, labels)) in excluded else object_id

    return read_conclusion(reply, read_id, cut_off)
