"""The benchmarks that ask a question about a whole scan: ScanQA, SQA3D and 3D-POPE."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.extras import require_extra
from pgt_bench.inputs import read_json_rows
from pgt_bench.inputs.fields import CASE_INSENSITIVE, Text
from pgt_bench.prompts import IMAGE_PLACEHOLDER
from pgt_bench.types import Answer, Context, ItemSet

from .answer_kinds import POPE_SUBSETS
from .files import NonEmptyText, ScanName, find_files, find_official_file, get_official_split
from .items import AnnotationRow, BenchmarkConfig, BenchmarkQuestion, build_benchmark_items

_SHORT_INSTRUCTION = "Answer with one word or a short phrase."
_SQA3D_TYPES = ("what", "is", "how", "can", "which")


@dataclass(frozen=True)
class _ScanQuestion:
    scene_id: ScanName
    question_id: Text
    question: NonEmptyText
    answers: Annotated[list[NonEmptyText], Field(min_length=1)]


@dataclass(frozen=True)
class _SituatedQuestion:
    scene_id: ScanName
    question_id: int
    situation: Text  # the alternative situations are not used, so that the score is deterministic
    question: NonEmptyText


@dataclass(frozen=True)
class _ReferenceAnswer:
    answer: NonEmptyText


@dataclass(frozen=True)
class _SituatedAnswers:
    question_id: int
    answers: Annotated[list[_ReferenceAnswer], Field(min_length=1)]


@dataclass(frozen=True)
class _Turn:
    value: NonEmptyText


@dataclass(frozen=True)
class _PopeQuestion:
    id: Text
    scene_id: ScanName
    conversations: Annotated[list[_Turn], Field(min_length=1)]
    ground_truth_answer: Annotated[Literal["yes", "no"], CASE_INSENSITIVE]


def scanqa_items(context: Context, *, amounts: BenchmarkConfig) -> ItemSet:
    name = f"ScanQA_v1.0_{get_official_split(context)}.json"
    path = find_official_file(context, name, "https://github.com/ATR-DBI/ScanQA")
    if context.split != "train":
        require_extra("scannet", "Scoring ScanQA")
    return build_benchmark_items(context, amounts, _read_scanqa_rows(path, context.split == "train"))


def sqa3d_items(context: Context, *, amounts: BenchmarkConfig) -> ItemSet:
    split, source = get_official_split(context, test_split="test"), "https://github.com/SilongYong/SQA3D"
    questions = find_official_file(context, f"v1_balanced_questions_{split}_scannetv2.json", source)
    annotations = find_official_file(context, f"v1_balanced_sqa_annotations_{split}_scannetv2.json", source)
    return build_benchmark_items(context, amounts, _read_sqa3d_rows(questions, annotations))


def pope_items(context: Context, *, template: Literal[1, 2, 3, 4], amounts: BenchmarkConfig) -> ItemSet:
    if context.split == "train":
        raise DataUnavailableError("3D-POPE has no training set.")
    present = [subset for subset in POPE_SUBSETS if find_files(context, f"{subset}_template_{template}*.json")]
    rows = (row for subset in present or POPE_SUBSETS for row in _read_pope_rows(context, subset, template))
    return build_benchmark_items(context, amounts, rows)


def _read_scanqa_rows(path: Path, training: bool) -> Iterator[AnnotationRow]:
    """For training, each distinct answer is a separate row."""
    for location, row in read_json_rows(path, _ScanQuestion):
        for references in [[answer] for answer in dict.fromkeys(row.answers)] if training else [row.answers]:
            question = _build_short_question("scanqa", row.question, references)
            yield AnnotationRow(row.question_id, row.scene_id, location, _make_constant_builder(question))


def _read_sqa3d_rows(questions: Path, annotations: Path) -> Iterator[AnnotationRow]:
    answers: dict[int, list[_ReferenceAnswer]] = {}
    for location, annotation in read_json_rows(annotations, _SituatedAnswers, "annotations"):
        if answers.setdefault(annotation.question_id, annotation.answers) != annotation.answers:
            raise InputError(f"{location()}: an earlier row has another answer to question {annotation.question_id}.")
    for location, row in read_json_rows(questions, _SituatedQuestion, "questions"):
        if row.question_id not in answers:
            raise InputError(f"{location()}: {annotations.name} has no answer to question {row.question_id}.")
        references = [reference.answer for reference in answers[row.question_id]]
        question = _build_short_question("sqa3d", f"{row.situation} {row.question}", references)
        kind = next((word for word in _SQA3D_TYPES if row.question.lower().startswith(word)), "other")
        facets = {"question": kind}
        yield AnnotationRow(str(row.question_id), row.scene_id, location, _make_constant_builder(question), (), facets)


def _read_pope_rows(context: Context, subset: str, template: int) -> Iterator[AnnotationRow]:
    name = f"{subset}_template_{template}.json"
    # The release has files of the same names for NYU40's classes. The published scores are for ScanNet200's.
    preferred = find_files(context, f"scannet_scannet200/{name}")
    path = preferred[0] if preferred else find_official_file(context, name, "https://github.com/sled-group/3D-GRAND")
    for location, row in read_json_rows(path, _PopeQuestion):
        answer = Answer("pope_3d", row.ground_truth_answer, ("yes", "no"), {"subset": subset})
        text = row.conversations[0].value.replace(IMAGE_PLACEHOLDER, "").strip()
        question = BenchmarkQuestion(text, "Answer yes or no.", answer)
        facets = {"subset": subset, "truth": answer.target}
        yield AnnotationRow(row.id, row.scene_id, location, _make_constant_builder(question), (), facets, subset)


def _build_short_question(kind: str, text: str, references: Sequence[str]) -> BenchmarkQuestion:
    first = references[0].removesuffix(".")
    answer = Answer(kind, f"{first[0].upper()}{first[1:]}.", details={"references": list(references)})
    return BenchmarkQuestion(" ".join(text.split()), _SHORT_INSTRUCTION, answer)


def _make_constant_builder(question: BenchmarkQuestion) -> Callable[..., BenchmarkQuestion]:
    return lambda *_: question
