"""The answer kinds for naming, finding and describing an object."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real

from pgt_bench.parsing.answer_kinds import AnswerKind, import_on_call

_defer = partial(import_on_call, f"{__package__}.grading")
OBJECT_CLASS = AnswerKind(_defer("grade_class"), detail_types={"label": str})
OBJECT_ID = AnswerKind(_defer("grade_id"), detail_types={"id": int})
OBJECT_PLACE = AnswerKind(_defer("grade_location"), detail_types={"label": str, "true": Mapping, "undecided": Mapping})
OBJECT_LOOK = AnswerKind(_defer("grade_appearance"), detail_types={"label": str, "colours": Sequence, "height": Real})
OBJECT_REGION = AnswerKind(_defer("grade_region"), detail_types={"ids": Sequence, "labels": Mapping})

ANSWER_KINDS = {
    "object_class": OBJECT_CLASS,
    "object_id": OBJECT_ID,
    "object_place": OBJECT_PLACE,
    "object_look": OBJECT_LOOK,
    "object_region": OBJECT_REGION,
}
