task: pope_3d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: 3D-POPE, say whether a scanned room has a class of object
  items: pgt_bench.tasks.scannet.questions.pope_items
  parameters:
    template: 1
    amounts: {official_size: 5142, views: true, perspectives: 3}
  breakdown: [subset, truth]
