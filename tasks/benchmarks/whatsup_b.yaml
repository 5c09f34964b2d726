task: whatsup_b
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp B, left, right, in front or behind on a table
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.controlled_items
  parameters:
    split: Controlled_Images_B
    official_size: 408
    relations: [left, right, in front, behind]
    protocol: captions
  breakdown: [relation]
