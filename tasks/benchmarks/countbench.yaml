task: countbench
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: CountBenchQA, counting 2 to 10 objects
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 491
    path_pattern: count.?bench
    kind: number
    choices: ["2", "3", "4", "5", "6", "7", "8", "9", "10"]
    sources:
      - files: [data/test-*.parquet, test-*.parquet]
        hub: vikhyatk/CountBenchQA
        fields:
          id: "{_row}"
          images: "{image}"
          question: "{question}"
          answer: "{number}"
