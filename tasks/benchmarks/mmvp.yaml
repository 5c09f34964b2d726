task: mmvp
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: MMVP, pairs of images that CLIP confuses
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 300
    path_pattern: mmvp
    kind: mmvp
    sets: {pair: "{_pair}"}
    sources:
      - files: [Questions.csv]
        hub: MMVP/MMVP
        rename: {lndex: Index}  # a misspelling in the first release
        pair_by: Index
        fields:
          id: "{Index}"
          images: MMVP Images/{Index}.jpg
          question: "{Question}"
          options: "{Options}"
          answer: "{Correct Answer}"
          cluster: pair {_pair}
          block: "{_pair}"
      - files: [data/train-*.parquet, train-*.parquet]
        pair_by: Index
        fields:
          id: "{Index}"
          images: "{image}"
          question: "{Question}"
          options: "{Options}"
          answer: "{Correct Answer}"
          cluster: pair {_pair}
          block: "{_pair}"
