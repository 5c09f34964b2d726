task: hroc_hard
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Tell a marked object from a look-alike or an adjacent object
  items: pgt_bench.tasks.probes.hard.hroc.build_items
  parameters:
    amounts: {pairs: 4, views: true}
    parts: [1, 2, 1, 3]  # pairings in a question, by turns
  difficulty:
    parts: {harder: higher, phrase: "checks up to {value:g} objects at once"}
  breakdown: [negatives, wording]
