task: mmsi
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: MMSI-Bench, spatial reasoning over several images
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 1000
    path_pattern: mmsi
    facets: {task: "{question_type}"}
    balance: [answer, task]
    sources:
      - files: [MMSI_Bench.parquet]
        hub: RunsenXu/MMSI-Bench
        has_inline_options: true
        fields:
          id: "{id}"
          images: "{images}"
          question: "{question}"
          answer: "{answer}"
  breakdown: [task]
