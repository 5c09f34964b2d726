task: whatsup_vg_two
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: What'sUp on Visual Genome photographs, how two objects relate
  photographs: true
  items: pgt_bench.tasks.benchmarks.whatsup.open_world_items
  parameters:
    split: VG_QA_two_obj
    official_size: 291
  breakdown: [relation]
