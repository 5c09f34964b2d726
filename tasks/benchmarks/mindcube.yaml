task: mindcube
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: MindCube Tiny, the layout of a scene from two to four views
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 1050
    path_pattern: mind.?cube
    facets: {task: "{setting}"}
    balance: [task, answer]
    sources:
      - files:
          - tiny/combined-*.parquet
          - MindCube_tinybench.jsonl
          - raw/MindCube_tinybench.jsonl
          - data/raw/MindCube_tinybench.jsonl
        hub: oscarqjh/MindCube_lmmseval@7dd2725d9bd4149f2aad00a9843f72a3824da003
        has_inline_options: true
        extract:
          id: ^(?P<scene>(?P<setting>among|around|rotation)[a-z]*_[^_]+)
          question: (?s)^(?:<image>\s*)*(?P<stem>.*)
        fields:
          id: "{id}"
          images: "{images}"
          question: "{stem}"
          answer: "{gt_answer}"
          cluster: "{scene}"
  breakdown: [task]
