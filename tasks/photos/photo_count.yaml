task: photo_count
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Count the objects of a class, in your own images
  photographs: true
  items: pgt_bench.tasks.photos.items.build_items
  sources: [coco_annotations]
  parameters:
    skill: count
    forms: [open, lettered]  # or statement
    wordings: [1, 2, 3, 4, 5, 6]  # training uses only 1 to 3
    filters: {min_area: 0.01, max_count: 6}
  breakdown: [format, wording, count]
