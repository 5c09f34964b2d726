task: whatsup_vg_one
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp on Visual Genome photographs, where one object is
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.open_world_items
  parameters:
    split: VG_QA_one_obj
    official_size: 1160
  breakdown: [relation]
