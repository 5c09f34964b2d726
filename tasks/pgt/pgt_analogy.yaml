task: pgt_analogy
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Pick the lettered marker that has another's color
  items: pgt_bench.tasks.pgt.analogy.analogy_items
  parameters:
    markers: [lettered_circle, lettered_ring, labelled_dot]
    backgrounds: [grey, clutter]
    sizes: [0.07, 0.055, 0.043, 0.034]
    distractors: [0, 4, 10, 18]
  difficulty:
    size: {harder: lower, phrase: "needs markers {value:.1%} of the width across"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
