task: pgt_relation
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say whether one marker is left or right of, above or below another
  items: pgt_bench.tasks.pgt.relation.relation_items
  parameters:
    formats: [word, true_false, letter]
    markers: [box, dot, cross, arrow, circle]
    backgrounds: [grey, clutter]
    gaps: [0.3, 0.15, 0.06, 0.02]  # clear space between the two markers, along the axis that is asked about
    offsets: [0.0, 0.12, 0.3, 0.55]  # distance between their centres along the other axis
    sizes: [0.11, 0.075, 0.05, 0.032]
    distractors: [0, 3, 8, 18]
  difficulty:
    gap: {harder: lower, phrase: "needs a gap of {value:.0%} of the width"}
    offset: {harder: higher, phrase: "copes with markers up to {value:.0%} of the width out of line"}
    size: {harder: lower, phrase: "needs markers {value:.1%} of the width across"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
  breakdown: [format, relation]
