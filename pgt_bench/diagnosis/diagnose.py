"""Runs every check on a run's tasks, and keeps the findings that survive a correction for their number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from pgt_bench.diagnosis.answer_bias import (
    ConfusionMatrix,
    build_confusion_matrix,
    check_answer_bias,
    check_confusions,
    check_position_bias,
)
from pgt_bench.diagnosis.blind import BlindContrast, check_blind, compute_blind_contrasts
from pgt_bench.diagnosis.chance_comparison import ChanceVerdict, classify_scores
from pgt_bench.diagnosis.facets import (
    FacetProfile,
    build_difficulty_profile,
    build_style_profile,
    check_difficulty,
    check_style,
)
from pgt_bench.diagnosis.findings import ALPHA, CheckResult, Finding, Topic
from pgt_bench.diagnosis.sample_columns import SampleColumns
from pgt_bench.diagnosis.twins import TwinOutcomes, check_twins, collect_twin_outcomes
from pgt_bench.runs.run_directory import Run
from pgt_bench.types.records import Sample, TaskMetadata

_STYLE_FACETS = ("format", "relation", "marker", "background", "cue")


@dataclass(frozen=True)
class TaskDiagnosis:
    """The data of a task's plots, which are shown with or without findings."""

    n: int  # replies, which exceed the items under --circular and --repeats
    difficulties: Sequence[FacetProfile]
    styles: Sequence[FacetProfile]
    twins: TwinOutcomes | None
    answers: ConfusionMatrix | None


@dataclass(frozen=True)
class Diagnosis:
    findings: Sequence[Finding]  # by topic, then by p-value
    check_count: int
    tasks: Mapping[str, TaskDiagnosis]  # those that have a score
    blind: Mapping[str, BlindContrast]
    chance_verdicts: Mapping[str, ChanceVerdict]  # of each scored task and group against chance


def diagnose(run: Run, samples: Mapping[str, Sequence[Sample]] | None = None) -> Diagnosis:
    """Diagnose a run. Its `samples` are read from its directory by default."""
    samples = run.samples if samples is None else samples
    scored = {name: samples[name] for name, task in run.summary["tasks"].items() if "metrics" in task}
    tasks, checks, constant_scores = {}, [], {}
    for name in scored:
        metadata, columns = run.summary["tasks"][name], SampleColumns(name, scored[name])
        tasks[name] = _summarize_task(columns, metadata)
        constant_scores[name] = columns.compute_constant_score(np.ones_like(columns.correct))
        checks += _run_checks(columns, metadata, tasks[name], run.summary["settings"]["blind"])
    blind = compute_blind_contrasts(run, scored)
    checks += [check_blind(name, contrast) for name, contrast in blind.items()]
    # Bonferroni correction.
    findings = [replace(finding, p_value=finding.p_value * len(checks)) for check in checks for finding in check]
    findings.sort(key=lambda finding: (get_args(Topic).index(finding.topic), finding.p_value))
    significant = [finding for finding in findings if finding.p_value < ALPHA]
    return Diagnosis(significant, len(checks), tasks, blind, classify_scores(run.summary, constant_scores))


def _summarize_task(columns: SampleColumns, metadata: TaskMetadata) -> TaskDiagnosis:
    difficulty, facets = metadata["difficulty"], dict.fromkeys([*metadata["breakdown"], *_STYLE_FACETS])
    difficulties = [build_difficulty_profile(columns, facet, difficulty[facet]["harder"]) for facet in difficulty]
    styles = [build_style_profile(columns, facet) for facet in facets if facet not in difficulty]
    return TaskDiagnosis(
        len(columns.samples),
        [profile for profile in difficulties if len(profile.levels) > 1],
        [profile for profile in styles if len(profile.levels) > 1],
        collect_twin_outcomes(columns),
        build_confusion_matrix(columns),
    )


def _run_checks(columns: SampleColumns, metadata: TaskMetadata, task: TaskDiagnosis, blind: bool) -> list[CheckResult]:
    difficulty = metadata["difficulty"]
    checks = [check_difficulty(columns, profile, difficulty[profile.facet]) for profile in task.difficulties]
    checks += [check_style(columns, profile) for profile in task.styles]
    checks += [check_answer_bias(columns), check_confusions(columns)]
    if any(sample.options for sample in columns.samples):
        checks.append(check_position_bias(columns))
    if task.twins and not blind:  # without images, both items of a twin are the same request
        checks.append(check_twins(columns, task.twins))
    return checks
