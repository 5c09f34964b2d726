task: whatsup_a_short
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp A answered with the relation word, not a caption's letter
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.controlled_items
  parameters:
    split: Controlled_Images_A
    official_size: 412
    relations: [left, right, "on", under]
    protocol: short
  breakdown: [relation]
