task: object_appearance
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Give a marked object's class, color and height
  items: pgt_bench.tasks.diverse.describing.appearance_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [wording]
