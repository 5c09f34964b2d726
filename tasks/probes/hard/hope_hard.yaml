task: hope_hard
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: Say whether a room has objects of a given color or position, or its usual ones
  items: pgt_bench.tasks.probes.hard.hope.build_items
  parameters:
    amounts: {pairs: 4, views: true}
    parts: [1, 2, 1, 3]  # objects in a question, by turns
  difficulty:
    parts: {harder: higher, phrase: "checks up to {value:g} objects at once"}
  breakdown: [condition, wording]
