"""The markers of the two tasks with letters: a reference, three candidates, and distractors."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from pgt_bench.errors import InputError
from pgt_bench.pictures.layouts import Layout
from pgt_bench.pictures.markers import LABEL_OFFSET, LetteredShape, Marker
from pgt_bench.task_kit.balanced_sampling import BalancedSampler
from pgt_bench.task_kit.twins import Twin, TwinVariant
from pgt_bench.types import Answer, Facet

from .placement import OccupancyMap, Point

_LETTERS = "ABCDEFGHJKLMNPRSTUVXYZ"  # I, O and Q are easily misread when small, and W is too wide
_NAMED_MARKER_COUNT = 4
_NOUNS = {"lettered_circle": "circle", "lettered_ring": "ring", "labelled_dot": "dot"}
_INSTRUCTIONS = ("Answer with its letter only.", "Reply with just the letter.", "Give a single letter.")


@dataclass(frozen=True)
class MarkerSet:
    """A twin's markers, without their positions and colors."""

    shape: LetteredShape
    size: float
    letters: Sequence[str]  # the reference, the two answers, the third candidate, then the distractors

    def create_occupancy_map(self, rng: random.Random) -> OccupancyMap:
        """Reserve the area of a dot and its label for every style, so that style does not change the spacing."""
        return OccupancyMap(rng, (LABEL_OFFSET + 0.75) * self.size, (LABEL_OFFSET + 0.45) * self.size)

    def build_twin(
        self,
        rng: random.Random,
        questions: Sequence[str],
        points: Sequence[Point],
        colors: Sequence[str],
        keep_proportions: bool = False,
        **facets: Facet,
    ) -> Twin[Layout]:
        """The second marker is the correct one. In the other variant, it swaps letters with the third."""
        reference, first, second, *rest = self.letters
        choices = tuple(sorted(self.letters[1:_NAMED_MARKER_COUNT]))

        def build_variant(letters: Sequence[str]) -> TwinVariant[Layout]:
            markers = tuple(
                Marker(self.shape, color, *point, self.size, label=letter)
                for letter, point, color in zip(letters, points, colors, strict=True)
            )
            return TwinVariant(Layout(markers, keep_proportions), Answer("label", letters[1], choices))

        choice_list = f"{choices[0]}, {choices[1]} or {choices[2]}"
        question = rng.choice(questions).format(noun=_NOUNS[self.shape], reference=reference, choices=choice_list)
        variants = [build_variant(self.letters), build_variant([reference, second, first, *rest])]
        facets |= {"format": "label", "marker": self.shape, "size": self.size, "distractors": len(rest) - 1}
        return Twin(question, rng.choice(_INSTRUCTIONS), variants, facets)


def sample_marker_set(
    sampler: BalancedSampler,
    rng: random.Random,
    markers: list[LetteredShape],
    sizes: list[float],
    distractors: list[int],
) -> MarkerSet:
    """There are always three candidates, so chance is 1/3 for any number of distractors."""
    if any(not 0 <= count <= len(_LETTERS) - _NAMED_MARKER_COUNT for count in distractors):
        raise InputError(
            f"Task {sampler.stream[0]}: the letters allow 0 to {len(_LETTERS) - _NAMED_MARKER_COUNT} distractors."
        )
    total = _NAMED_MARKER_COUNT + sampler.sample_level("distractors", distractors)
    letters = rng.sample(_LETTERS[:total], total)
    candidates = sorted(letters[1:_NAMED_MARKER_COUNT])
    unused = candidates.pop(sampler.sample_level("unused candidate", range(len(candidates))))
    letters[1:_NAMED_MARKER_COUNT] = [*rng.sample(candidates, 2), unused]
    return MarkerSet(sampler.sample_level("marker", markers), sampler.sample_level("size", sizes), letters)
