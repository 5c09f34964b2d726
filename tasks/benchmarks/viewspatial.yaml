task: viewspatial
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: ViewSpatial-Bench, directions from the camera's and a person's viewpoint
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 5712
    path_pattern: viewspatial
    facets: {task: "{question_type}"}
    balance: [task, answer]
    sources:
      - files: [ViewSpatial-Bench.json, eval/ViewSpatial-Bench.json]
        hub: lidingm/ViewSpatial-Bench
        extract: {image_path: '(?P<scene>scene\d+(?=_\d)|\w+\.\w+$)'}  # a ScanNet room, or a COCO photograph
        fields:
          id: "{_row}"
          images: "{image_path}"
          question: "{question}"
          options: "{choices}"
          answer: "{answer}"
          cluster: "{scene}"
        media:
          directories: [., ViewSpatial-Bench, coco]
          archives: [val2017.zip, scannetv2_val.zip]
          prefix: ViewSpatial-Bench/
      - files: [data/test-*.parquet, test-*.parquet]
        fields:
          id: "{_row}"
          images: "{images}"
          question: "{question}"
          options: "{choices}"
          answer: "{answer}"
  breakdown: [task]
