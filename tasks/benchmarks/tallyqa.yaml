task: tallyqa
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: TallyQA, simple and complex counting questions
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 38589
    path_pattern: tally
    kind: number
    choices: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15"]
    facets: {task: "{is_simple}"}
    balance: [task, answer]
    sources:
      - files: [data/test-*.parquet, test-*.parquet]
        hub: vikhyatk/tallyqa-test
        explode: qa
        values: {is_simple: {"true": simple, "false": complex}}
        fields:
          id: "{_row}/{_entry}"
          images: "{image}"
          question: "{question}"
          answer: "{answer}"
      - files: [test.json, tallyqa_*.json]
        rename: {issimple: is_simple}
        values: {is_simple: {"true": simple, "false": complex}}
        fields:
          id: "{_row}"
          images: "{image}"
          question: "{question}"
          answer: "{answer}"
          cluster: "{image}"
        media: {directories: [., images, vg, visual_genome]}
  breakdown: [task]
