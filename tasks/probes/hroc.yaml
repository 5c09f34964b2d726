task: hroc
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say whether each marked object is of the class claimed, and correct it if not
  items: pgt_bench.tasks.probes.hroc.hroc_items
  parameters:
    amounts: {pairs: 4, views: true}
    parts: [1, 2, 3, 1, 2, 4, 1, 5]  # pairings in a question, by turns
  difficulty:
    parts: {harder: higher, phrase: "checks up to {value:g} objects at once"}
  breakdown: [wording]
