task: multi3drefer
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Multi3DRefer, find every object that a description fits, if any does
  items: pgt_bench.tasks.scannet.scanrefer.multi3drefer_items
  parameters:
    amounts: {official_size: 11120, views: true, perspectives: 3}
  breakdown: [subset, views]
