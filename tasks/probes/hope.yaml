task: hope
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say which of several classes are in a room, with the ID of every instance
  items: pgt_bench.tasks.probes.hope.hope_items
  parameters:
    amounts: {pairs: 4, views: true}
    parts: [1, 2, 3, 1, 2, 4, 1, 5]  # classes in a question, by turns
  difficulty:
    parts: {harder: higher, phrase: "checks up to {value:g} classes at once"}
  breakdown: [negatives, wording]
