task: varied_lessons
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: "For training: contrasting questions in hundreds of wordings, about the views of room_lessons"
  items: pgt_bench.tasks.lessons.contrast_items.build_contrast_items
  parameters:
    scene: room
    contrasts: 6  # pairs of questions about each image
    topics: {support: 10, side: 3, relation: 2, count: 1, place: 1, presence: 1}  # weights
    forms: {open: 4, either: 2, statement: 5, letter: 4, caption: 7, told: 1}  # weights
    terse_share: 0
    sorted_share: 0
    mirrored: false  # follow each image with its mirror image
  breakdown: [topic, format]
