"""Target answers in Robin3D's grammar, with the details that grading needs."""

from collections.abc import Iterable, Sequence

from pgt_bench.scenes.id_tokens import format_id
from pgt_bench.scenes.relations import PHRASES
from pgt_bench.types import Answer


def format_id_list(ids: Iterable[int]) -> str:
    return format_list(map(format_id, sorted(ids)))


def format_list(names: Iterable[str]) -> str:
    """Return "A", "A and B" or "A, B, and C"."""
    *leading, last = names
    return " and ".join([*leading, last]) if len(leading) < 2 else f"{', '.join(leading)}, and {last}"


def join_parts(parts: Iterable[str]) -> str:
    return "; ".join(parts) + "."


def format_presence(ids: Sequence[int]) -> str:
    return f"Yes. {format_id_list(ids)}" if ids else "No"


def format_pairing(object_id: int, claim: str, label: str) -> str:
    return "Yes" if claim == label else f"No, {format_id(object_id)} is a {label}"


def build_hope_answer(labels: Sequence[str], instances: Sequence[Sequence[int]]) -> Answer:
    """`instances` holds the IDs of all objects of each class in `labels`; none if the class is absent."""
    details = {"labels": list(labels), "ids": [sorted(ids) for ids in instances]}
    return Answer("hope", join_parts(map(format_presence, instances)), details=details)


def build_hroc_answer(ids: Sequence[int], claims: Sequence[str], labels: Sequence[str]) -> Answer:
    """For each ID, `claims` holds the class that the question claims, and `labels` the true class."""
    details = {"ids": list(ids), "claims": list(claims), "labels": list(labels)}
    return Answer("hroc", join_parts(map(format_pairing, ids, claims, labels, strict=False)), details=details)


def build_pf3dvg_answer(
    stated: str, target: int | None, corrections: Sequence[str] = (), anchor: int | None = None
) -> Answer:
    """`stated` is the description's relation. If it is false, `corrections` are the true ones, the best first."""
    ids = [] if target is None else [target]
    text = f'It is "{PHRASES[corrections[0]][0]}". {format_id_list(ids)}' if corrections else format_presence(ids)
    details = {"stated": stated, "ids": ids, "corrections": list(corrections), "anchor": anchor}
    return Answer("pf3dvg", join_parts([text]), details=details)


def build_fqa_answer(
    references: Sequence[str] = (), ids: Sequence[int] = (), distractors: Sequence[str] = ()
) -> Answer:
    """With no IDs, the question is to be declined. `distractors` are the wrong options that the question names."""
    text = f"{references[0].capitalize()}. {format_id_list(ids)}." if ids else "No."
    details = {"references": list(references), "ids": sorted(ids), "rivals": list(distractors)}
    return Answer("3dfqa", text, details=details)
