task: sat
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: SAT's real test set, motion and perspective, asked in both option orders
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 300  # 150 rows, in both orders of their options
    path_pattern: (?<![a-z])sat(?![a-z])
    rotates_options: true
    facets: {task: "{question_type}"}
    sets: {both_orders: "{_row}"}
    balance: [task]
    sources:
      - files: [SAT_test.parquet, data/test-*.parquet]
        hub: array/SAT
        fields:
          id: "{_row}"
          images: "{image_bytes}"
          question: "{question}"
          options: "{answers}"
          answer: "{correct_answer}"
  breakdown: [task]
