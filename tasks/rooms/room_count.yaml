task: room_count
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Count the objects of one class in a room
  items: pgt_bench.tasks.rooms.count.count_items
  parameters:
    formats: [number, letter, true_false]
    settings: [floor, table]
    counts: [1, 2, 3, 4, 5, 6, 7, 8, 9]  # in runs of three
    distractors: [0, 2, 4]  # objects of other classes, beyond those that fill up the run's highest count
  difficulty:
    count: {harder: higher, phrase: "counts reliably up to {value:g}"}
    distractors: {harder: higher, phrase: "copes with up to {value:g} extra distractors"}
  breakdown: [format, setting]
