task: pf3dvg
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Find a described object, when the object may be absent or the relation false
  items: pgt_bench.tasks.probes.pf3dvg.pf3dvg_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [description, relation, wording]
