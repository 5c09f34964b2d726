task: room_relation
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say whether an object is left or right of, on, under, in front of or behind another
  items: pgt_bench.tasks.rooms.relation.relation_items
  parameters:
    formats: [word, letter, true_false]
    gaps: [0.45, 0.25, 0.1]  # metres of clear floor between the two objects, side by side
    spans: [0.85, 0.72, 0.6]  # share of the picture's width that a set's four places take
    distractors: [0, 2, 4]  # other loose objects on the floor
  difficulty:
    gap: {harder: lower, phrase: "needs {value:g} m between the objects"}
    span: {harder: lower, phrase: "needs the objects to span {value:.0%} of the width"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
  breakdown: [format, relation]
