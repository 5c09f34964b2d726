task: whatsup_a
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp A, on, under, left or right of furniture
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.controlled_items
  parameters:
    split: Controlled_Images_A
    official_size: 412
    relations: [left, right, "on", under]
    protocol: captions
  breakdown: [relation]
