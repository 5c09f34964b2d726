task: erqa
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: ERQA, embodied reasoning for robots
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 400
    path_pattern: erqa
    facets: {task: "{question_type}"}
    balance: [answer, task]
    sources:
      - files: [data/test-*.parquet, test-*.parquet]
        hub: FlagEval/ERQA
        has_inline_options: true
        extract: {question: '(?s)(?P<stem>.*?)\s*(?P<request>Please answer directly[^\n]*)?$'}
        defaults: {visual_indices: null}
        fields:
          id: "{question_id}"
          images: "{images}"
          image_offsets: "{visual_indices}"
          question: "{stem}"
          instruction: "{request}"
          answer: "{answer}"
  breakdown: [task]
