task: scanrefer
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: ScanRefer, find the object that a description fits
  items: pgt_bench.tasks.scannet.scanrefer.scanrefer_items
  parameters:
    amounts: {official_size: 9508, views: true, perspectives: 3}
  breakdown: [subset, views]
