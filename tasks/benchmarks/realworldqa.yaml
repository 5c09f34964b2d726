task: realworldqa
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: RealWorldQA, questions about photographs, many from vehicles
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 765
    path_pattern: real.?world.?qa
    sources:
      - files: [data/test-*.parquet, test-*.parquet]
        hub: xai-org/RealworldQA
        has_only_these_columns: true
        has_inline_options: true
        extract: {question: '(?s)(?P<stem>.*?)\s*(?P<request>Please answer directly[^\n]*)?$'}
        fields:
          id: "{_row}"
          images: "{image}"
          question: "{stem}"
          instruction: "{request}"
          answer: "{answer}"
