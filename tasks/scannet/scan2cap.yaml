task: scan2cap
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Scan2Cap, describe an object and its place
  items: pgt_bench.tasks.scannet.scanrefer.scan2cap_items
  parameters:
    amounts: {official_size: 2068, views: true, perspectives: 3}
  breakdown: [views]
