task: object_description
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say what a marked object is and where it stands among its neighbors
  items: pgt_bench.tasks.diverse.describing.description_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [wording]
