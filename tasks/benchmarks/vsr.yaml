task: vsr
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: VSR, whether a spatial statement is true (random test split)
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 2195
    path_pattern: vsr|random/test
    excluded_path_pattern: zero.?shot
    choices: ["yes", "no"]
    facets: {relation: "{relation}"}
    sources:
      - files: [test.jsonl, random/test.jsonl, splits/random/test.jsonl, data/splits/random/test.jsonl]
        hub: cambridgeltl/vsr_random
        extract: {image_link: (?P<photo>\w+/\w+\.jpg)$}
        values: {label: {"0": "no", "1": "yes", "false": "no", "true": "yes"}}
        fields:
          id: "{_row}"
          images: "{photo}"
          question: Is this statement about the image true? "{caption}"
          answer: "{label}"
          cluster: "{image}"
        media:
          directories: [images, trainval2017, coco, coco/images, .]
          is_flat: true
          url: http://images.cocodataset.org
