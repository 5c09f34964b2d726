"""Robin3D's mix: rows from many sources, interleaved so that every prefix has the parts in their proportions."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pgt_bench.data_engine.id_mapping import ProposalMapper
from pgt_bench.data_engine.scenes import TrainingScenes
from pgt_bench.data_engine.sources import AnnotationRow, RowSource, SourceFactory
from pgt_bench.data_engine.task_specs import PAPER_SHARES, TASK_SPECS, MixPart
from pgt_bench.errors import DataUnavailableError, InputError
from pgt_bench.grouping import group_by
from pgt_bench.registry import Task, select_tasks
from pgt_bench.scenes.built_in import get_room_split
from pgt_bench.types import Split

FULL_MIX = "rig"  # in --tasks, it selects every task of the mix that has training data
logger = logging.getLogger("pgt_bench")


class DatasetMixer:
    """Without `shares`, the full mix has the paper's proportions, and any other sources have equal ones."""

    def __init__(
        self,
        tasks: Sequence[str] = (FULL_MIX,),
        shares: Mapping[MixPart, float] | None = None,
        annotations: Sequence[Path] = (),
        scenes: Path | None = None,
        data: Path | None = None,
        proposals: Path | None = None,
        views: bool = False,
        seed: int = 0,
        split: Split = "train",
    ) -> None:
        if split != "train" and (scenes or data or annotations):
            raise InputError(
                f"--split {split} takes only the built-in rooms. Stored scenes are either for training or for "
                "testing, so omit --scenes, --data and --annotations."
            )
        if proposals and (views or not scenes):
            raise InputError("--proposals requires --format robin3d, and the ground-truth scans or boxes as --scenes.")
        self._shares = shares or (PAPER_SHARES if FULL_MIX in tasks else None)
        proposal_mapper = ProposalMapper(proposals) if proposals else None
        factory = SourceFactory(TrainingScenes(scenes, data), seed, views, proposal_mapper, split)
        named = [name for name in tasks if name != FULL_MIX]
        selected_tasks = select_tasks(named) if named else []
        self._sources = [factory.open_task(task) for task in selected_tasks]
        self._sources += [source for path in annotations for source in factory.open_file(path)]
        if FULL_MIX in tasks:
            remaining_names = (name for name, spec in TASK_SPECS.items() if self._is_part_selected(spec.part))
            remaining_tasks = [task for task in select_tasks(remaining_names) if task not in selected_tasks]
            self._sources += _open_available_sources(factory, remaining_tasks)
        self._sources = [source for source in self._sources if self._is_part_selected(source.part)]
        present = {source.part for source in self._sources}
        for part in (part for part, share in (shares or {}).items() if share and part not in present):
            raise DataUnavailableError(f"--shares asks for {part} rows, and no task or file has such training data.")
        self.counts: Counter[tuple[MixPart, str]] = Counter()  # the rows yielded so far, by part and task

    def iterate_rows(self) -> Iterator[AnnotationRow]:
        """An exhausted source is replaced by the others of its part, and an exhausted part by the other parts."""
        uses_detector_ids = None
        for part, row in self._interleave_parts():
            annotation = row.annotation
            if annotation.ids and not get_room_split(annotation.scene_id):
                if uses_detector_ids not in (None, annotation.detected):
                    raise InputError(
                        "Some rows' IDs refer to a detector's proposals, and others' to labeled objects. "
                        "Give the true boxes with --scenes and the detector's with --proposals, so that all agree."
                    )
                uses_detector_ids = annotation.detected
            self.counts[part, annotation.task + " (rephrased)" * annotation.rephrased] += 1
            yield row
        if not self.counts:
            raise InputError("No row could be made. With --proposals, the file must cover the scans in --scenes.")

    def _is_part_selected(self, part: MixPart) -> bool:
        return not self._shares or self._shares.get(part, 0) > 0

    def _interleave_parts(self) -> Iterator[tuple[MixPart, AnnotationRow]]:
        if not (shares := self._shares):
            yield from _interleave_sources(self._sources)
            return
        sources_by_part = group_by(self._sources, lambda source: source.part)
        parts = {part: _interleave_sources(sources_by_part.get(part, ())) for part in shares}
        yielded_counts = {part: 0 for part, share in shares.items() if share}
        while yielded_counts:
            next_part = min(yielded_counts, key=lambda part: (yielded_counts[part] + 0.5) / shares[part])
            if (entry := next(parts[next_part], None)) is None:
                del yielded_counts[next_part]
            else:
                yielded_counts[next_part] += 1
                yield entry


def parse_shares(text: str) -> dict[MixPart, float]:
    """Parse three numbers in any unit, such as 34,50,16."""
    try:
        shares = dict(zip(PAPER_SHARES, (float(share.strip(" %")) for share in text.split(",")), strict=True))
    except ValueError:
        shares = {}
    if not any(shares.values()) or not all(0 <= share < math.inf for share in shares.values()):
        raise InputError(f"--shares takes the adversarial, diverse and benchmark shares, as in 34,50,16; not '{text}'.")
    return shares


def _open_available_sources(factory: SourceFactory, tasks: Iterable[Task]) -> list[RowSource]:
    sources, errors = [], {}
    for task in tasks:
        try:
            sources.append(factory.open_task(task))
        except DataUnavailableError as error:
            errors[task.name] = error
    if not sources:
        raise next(iter(errors.values()), InputError("No task is left to take rows from."))
    if errors:
        logger.info("Left out for lack of training data: %s. Name one in --tasks to see why.", ", ".join(errors))
    return sources


def _interleave_sources(sources: Iterable[RowSource]) -> Iterator[tuple[MixPart, AnnotationRow]]:
    queue = deque(sources)
    while queue:
        source = queue.popleft()
        if row := next(source.rows, None):
            queue.append(source)
            yield source.part, row
