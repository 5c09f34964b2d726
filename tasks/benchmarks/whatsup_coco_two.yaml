task: whatsup_coco_two
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp on COCO photographs, how two objects relate
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.open_world_items
  parameters:
    split: COCO_QA_two_obj
    official_size: 440
  breakdown: [relation]
