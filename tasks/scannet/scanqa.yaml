task: scanqa
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: ScanQA, short answers about a scanned room
  items: pgt_bench.tasks.scannet.questions.scanqa_items
  parameters:
    amounts: {official_size: 4675, views: true, perspectives: 3}
