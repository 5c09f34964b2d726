task: object_grounding
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Give the ID of the one object that a description fits
  items: pgt_bench.tasks.diverse.naming.grounding_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [clue, wording]
