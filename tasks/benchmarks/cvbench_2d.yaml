task: cvbench_2d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: CV-Bench 2D, counting and relations
  items: pgt_bench.tasks.benchmarks.cvbench.cvbench_items
  parameters:
    half: 2d
    official_size: 1438
  breakdown: [task, source]
