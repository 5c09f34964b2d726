task: pope
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: POPE, whether an object is in a COCO photograph
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 9000
    path_pattern: pope
    kind: pope
    choices: ["yes", "no"]
    facets: {task: "{category}"}
    details: {subset: "{category}"}
    balance: [answer, task]
    sources:
      - files: [coco_pope_*.json, coco/coco_pope_*.json, output/coco/coco_pope_*.json]
        extract:
          _file: coco_pope_(?P<category>random|popular|adversarial)\.json$
          image: (?P<photo>[^.]+)
        fields:
          id: "{category}/{question_id}"
          images: "{image}"
          question: "{text}"
          instruction: &instruction Answer the question using a single word or phrase.  # LLaVA's
          answer: "{label}"
          cluster: "{photo}"
        media: {directories: [val2014, coco/val2014, coco/images/val2014, images, .]}
      - files: [data/test-*.parquet, test-*.parquet]
        hub: lmms-lab/POPE
        image_key: "{image_source}"
        fields:
          id: "{category}/{question_id}"
          images: "{image}"
          question: "{question}"
          instruction: *instruction
          answer: "{answer}"
          cluster: "{image_source}"
      - files: [POPE.tsv]  # VLMEvalKit's, in which one row stands for a question of several subsets
        explode: category
        fields:
          id: "{index}/{_entry}"
          images: "{image}"
          question: "{question}"
          instruction: *instruction
          answer: "{answer}"
  breakdown: [task]
