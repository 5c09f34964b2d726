task: nr3d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Nr3D, tell an object from others of its class by a person's words
  items: pgt_bench.tasks.scannet.referit3d.referit3d_items
  parameters:
    dataset: nr3d
    amounts: {official_size: 7485, views: true, perspectives: 3}
  breakdown: [distractors, viewpoint, views]
