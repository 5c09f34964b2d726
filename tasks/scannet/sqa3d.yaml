task: sqa3d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: SQA3D, short answers from a described place in a scanned room
  items: pgt_bench.tasks.scannet.questions.sqa3d_items
  parameters:
    amounts: {official_size: 3519, views: true, perspectives: 3}
  breakdown: [question]
