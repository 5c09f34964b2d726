task: 3dfqa
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Answer with the IDs of the objects involved, or decline when they are absent
  items: pgt_bench.tasks.probes.fqa.fqa_items
  parameters:
    amounts: {pairs: 4, views: true}
  breakdown: [answerable, question, wording]
