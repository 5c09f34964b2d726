task: cvbench_3d
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: CV-Bench 3D, depth order and relative distance
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 1200
    path_pattern: test_3d
    facets: {task: "{task}", source: "{source}"}
    balance: [task, answer]
    sources:
      - files: [test_3d.parquet]
        hub: nyu-visionx/CV-Bench@bc284db50d036958861cb60cdd7b77612052ce0d
        is_downloaded_whole: true
        has_inline_options: true
        values: &values  # another spelling must not become another stratum
          source: {omni3d: Omni3D}
          task: {depth: Depth, distance: Distance}
        fields: &fields
          id: "{filename}"
          images: "{image}"
          question: "{prompt}"
          options: "{choices}"
          answer: "{answer}"
          cluster: "{source_filename}"
          stratum: "{source}"
      - files: [test_3d.jsonl]
        has_inline_options: true
        values: *values
        fields: {<<: *fields, images: "{filename}"}
  breakdown: [task]
