task: pgt_nearest
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Pick the lettered marker that is nearest to another
  items: pgt_bench.tasks.pgt.nearest.nearest_items
  parameters:
    markers: [lettered_circle, lettered_ring, labelled_dot]
    backgrounds: [grey, clutter]
    gaps: [1.0, 0.6, 0.3, 0.15]  # how much farther the second nearest is, as a share of the nearest one's distance
    sizes: [0.07, 0.055, 0.043, 0.034]
    distractors: [0, 2, 5, 10]
  difficulty:
    gap: {harder: lower, phrase: "needs the second nearest to be {value:.0%} farther than the nearest"}
    size: {harder: lower, phrase: "needs markers {value:.1%} of the width across"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
