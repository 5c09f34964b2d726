task: room_distance
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say which of two objects is nearer to a third, in meters
  items: pgt_bench.tasks.rooms.distance.distance_items
  parameters:
    formats: [word, label, letter, true_false]
    ratios: [2.2, 1.8, 1.45]  # of the longer distance to the shorter, between centres
    distractors: [0, 1, 3]  # other loose objects on the floor
  difficulty:
    distance_ratio: {harder: lower, phrase: "needs one distance to be {value:g} times the other"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} distractors"}
  breakdown: [nearer_in_picture, format]
