task: 3dfqa_hard
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Say which of two objects is nearer, or answer a question whose spatial premise may be false
  items: pgt_bench.tasks.probes.hard.fqa.build_items
  parameters:
    amounts: {pairs: 4, views: true}
    questions: [nearer, color, taller, color, taller, color]  # by turns
  breakdown: [answerable, question, relation, wording]
