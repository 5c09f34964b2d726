task: room_lessons
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: "For training: many questions on where things are and how many, about each varied view of a room"
  items: pgt_bench.tasks.lessons.items.lesson_items
  parameters:
    per_picture: 24
    topics: {relation: 12, place: 3, which: 1, nearer: 1, count: 3}  # weights
    asked_as: {word: 5, letter: 4, yes_no: 1}  # weights; `told` is a lettered question after its own answer
  breakdown: [topic, format]
