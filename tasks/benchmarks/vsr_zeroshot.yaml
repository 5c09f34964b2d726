task: vsr_zeroshot
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: VSR, whether a spatial statement is true (zero-shot test split)
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 1222
    path_pattern: vsr.*zero.?shot|zero.?shot/test
    excluded_path_pattern: ^(?!.*zero.?shot)
    choices: ["yes", "no"]
    facets: {relation: "{relation}"}
    sources:
      - files: [test.jsonl, zeroshot/test.jsonl, splits/zeroshot/test.jsonl, data/splits/zeroshot/test.jsonl]
        hub: cambridgeltl/vsr_zeroshot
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
