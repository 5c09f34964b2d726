task: embspatial
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: EmbSpatial-Bench, six relations in egocentric views of rooms
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 3640
    path_pattern: emb.?spatial
    facets: {task: "{relation}", source: "{data_source}"}
    balance: [answer, task, source]
    sources:
      - files: [data/test-*.parquet, test-*.parquet, embspatial_bench.json]
        hub: FlagEval/EmbSpatial-Bench
        fields:
          id: "{question_id}"
          images: "{image}"
          question: "{question}"
          options: "{answer_options}"
          answer: "{answer}"
  breakdown: [task, source]
