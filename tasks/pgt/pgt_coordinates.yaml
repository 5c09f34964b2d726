task: pgt_coordinates
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Give the center of a marker as normalized coordinates
  items: pgt_bench.tasks.pgt.coordinates.coordinates_items
  parameters:
    tolerance: 0.075  # Euclidean; the true centre rounded to one decimal is at most 0.071 off
    markers: [box, dot, cross, arrow, circle]
    backgrounds: [grey, clutter]
    sizes: [0.11, 0.075, 0.05, 0.032]
    distractors: [0, 3, 8, 18]
  difficulty:
    size: {harder: lower, phrase: "needs markers {value:.1%} of the width across"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
