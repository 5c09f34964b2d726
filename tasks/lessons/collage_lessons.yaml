task: collage_lessons
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: "For training: contrasting questions in hundreds of wordings, about collages of everyday objects"
  items: pgt_bench.tasks.lessons.contrast_items.build_contrast_items
  parameters:
    scene: collage
    contrasts: 6  # pairs of questions about each image
    topics: {side: 8, count: 10, relation: 1, place: 1, extreme: 1, presence: 1}  # weights
    forms: {open: 5, either: 3, statement: 7, letter: 7, caption: 2, told: 2}  # weights
    terse_share: 0
    sorted_share: 0
    mirrored: false  # follow each image with its mirror image
  breakdown: [topic, format]
