task: nearer
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Only the questions of 3dfqa_hard that ask which of two objects is nearer
  items: pgt_bench.tasks.probes.hard.fqa.build_items
  parameters:
    amounts: {pairs: 4, views: true}
    questions: [nearer]
  breakdown: [wording]
