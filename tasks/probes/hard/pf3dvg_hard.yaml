task: pf3dvg_hard
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Find the described one among several objects of a class, when the relation may be false
  items: pgt_bench.tasks.probes.hard.pf3dvg.build_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [description, target, relation, wording]
