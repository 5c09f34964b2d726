task: vsibench
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: VSI-Bench, sizes, distances and routes in videos of rooms
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 5130
    path_pattern: vsi.?bench
    kind: vsibench
    frame_count: 32
    facets: {question_type: "{question_type}"}
    details: {question_type: "{question_type}"}
    balance: [question_type, answer]
    sources:
      - files: [test.jsonl, "test_[dp]*.parquet"]
        hub: nyu-visionx/VSI-Bench
        extract: {question_type: '^(?P<merged_type>\w+?)(?:_easy|_medium|_hard)?$'}
        fields:
          id: "{id}"
          video: "{dataset}/{scene_name}.mp4"
          preamble: The images are frames of a video.
          question: "{question}"
          options: "{options}"
          answer: "{ground_truth}"
          cluster: "{dataset}/{scene_name}"
          stratum: "{merged_type}"
        media: {archives: [arkitscenes.zip, scannet.zip, scannetpp.zip]}
