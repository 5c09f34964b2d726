task: blink
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: BLINK, 14 tasks of visual perception (validation split)
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 1901
    path_pattern: blink
    facets: {task: "{subtask}"}
    sources:
      - files: ["*/val-*.parquet"]
        hub: BLINK-Benchmark/BLINK
        extract:
          idx: ^val_(?P<subtask>.+)_\d+$
          prompt: (?s)(?P<stem>.*)\n(?P<option_lines>\(A\) .*)|(?P<whole_prompt>.+)
        defaults: {image_2: null, image_3: null, image_4: null}
        fields:
          id: "{idx}"
          images: ["{image_1}", "{image_2}", "{image_3}", "{image_4}"]
          question: "{stem}{whole_prompt}"
          options: "{option_lines}"
          answer: "{answer}"
          stratum: "{subtask}"
  breakdown: [task]
