task: whatsup_coco_one
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp on COCO photographs, where one object is
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.open_world_items
  parameters:
    split: COCO_QA_one_obj
    official_size: 2247
  breakdown: [relation]
