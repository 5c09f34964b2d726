task: pgt_count
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Count the markers of one color among distractors
  items: pgt_bench.tasks.pgt.count.count_items
  parameters:
    formats: [number, letter]
    markers: [box, dot, cross, arrow, circle]
    backgrounds: [grey, clutter]
    counts: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
    totals: [12, 18, 26, 36]  # markers of all colours; independent of the count, so that it gives no hint
    sizes: [0.075, 0.058, 0.044, 0.032]
  difficulty:
    count: {harder: higher, phrase: "counts reliably up to {value:g}"}
    total: {harder: higher, phrase: "copes with up to {value:g} markers in all"}
    size: {harder: lower, phrase: "needs markers {value:.1%} of the width across"}
  breakdown: [format]
