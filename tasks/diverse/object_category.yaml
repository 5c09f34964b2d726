task: object_category
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Name the class of a marked object
  items: pgt_bench.tasks.diverse.naming.category_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [wording]
