"""Lets an answer kind infer a convention, such as a coordinate scale, from all of a task's replies before grading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pgt_bench.grouping import group_by
from pgt_bench.parsing import strip_reasoning
from pgt_bench.parsing.kind_registry import UNKNOWN_KIND, get_answer_kind
from pgt_bench.parsing.markup import strip_markup
from pgt_bench.scoring.samples import regrade_sample
from pgt_bench.scoring.summaries import summarize_task
from pgt_bench.types.records import Sample, TaskMetadata, TaskSummary


@dataclass(frozen=True)
class Calibration:
    details: dict[str, dict[str, str]] = field(default_factory=dict)  # by answer kind
    remarks: list[str] = field(default_factory=list)

    def regrade_sample(self, sample: Sample) -> Sample:
        """Grade `sample` under this calibration. Its stored `details` stay those of the item, which take precedence."""
        if sample.kind not in self.details:
            return sample
        graded = regrade_sample(replace(sample, details={**self.details[sample.kind], **sample.details}))
        return replace(graded, details=sample.details)


def infer_calibration(samples: Sequence[Sample]) -> Calibration:
    """Run the calibrator of each answer kind over the samples of one task."""
    calibration = Calibration()
    for kind, kind_samples in group_by(samples, lambda sample: sample.kind).items():
        if not (calibrate := get_answer_kind(kind).calibrate):
            continue
        details, remark = calibrate([_get_calibrator_input(sample) for sample in kind_samples])
        if details:
            calibration.details[kind] = details
        if remark:
            calibration.remarks.append(remark)
    return calibration


def _get_calibrator_input(sample: Sample) -> tuple[str, Mapping[str, Any], bool]:
    return strip_markup(strip_reasoning(sample.reply) or ""), sample.details, sample.cut_off


def score_task(metadata: TaskMetadata, samples: Sequence[Sample]) -> tuple[TaskSummary, list[Sample]]:
    """Calibrate one task's samples, and return their summary with the regraded samples."""
    if "remarks" in metadata and any(get_answer_kind(sample.kind) is UNKNOWN_KIND for sample in samples):
        return cast(TaskSummary, metadata), list(samples)  # a stored summary cannot be recomputed without its kind
    calibration = infer_calibration(samples)
    calibrated = [calibration.regrade_sample(sample) for sample in samples]
    summary = summarize_task(metadata, calibrated)
    if calibration.details:
        summary["calibration"] = calibration.details
    summary["remarks"] += calibration.remarks
    return summary, calibrated
