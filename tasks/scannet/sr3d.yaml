task: sr3d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Sr3D, tell an object from others of its class by a spatial relation
  items: pgt_bench.tasks.scannet.referit3d.referit3d_items
  parameters:
    dataset: sr3d
    amounts: {official_size: 17726, views: true, perspectives: 3}
  breakdown: [distractors, viewpoint, views]
