task: region_description
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Name the objects around a marked one, each with its ID
  items: pgt_bench.tasks.diverse.describing.region_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [wording]
