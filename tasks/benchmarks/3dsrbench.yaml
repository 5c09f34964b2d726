task: 3dsrbench
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 1
  summary: 3DSRBench, 3D relations, asked in every option order and mirrored
  photographs: true
  items: pgt_bench.tasks.benchmarks.suite.load_suite
  parameters:
    official_size: 11686  # 5,157 rows, in every rotation of their options
    path_pattern: 3dsr
    kind: 3dsrbench
    rotates_options: true
    facets: {task: "{group}", category: "{category}"}
    sets: {circular: "{base}{flip}", flip: "{base}-{_rotation}", flip_circular: "{base}"}
    balance: [task, category]
    sources:
      - files: [3dsrbench_v1-*.parquet]
        hub: ccvl/3DSRBench
        extract:
          index: ^(?P<base>\w{8})(?P<flip>-flip)?$
          category: &group ^(?P<group>multi_object|[a-z]+)
          image_url: (?P<photo>\w+/(?P<name>\w+\.jpg))$
        fields:
          id: "{base}{flip}"
          images: "{photo}"
          mirror: "{flip}"
          question: "{question}"
          options: ["{A}", "{B}", "{C}", "{D}"]
          answer: "{answer}"
          cluster: "{name}"
          block: "{base}"
        media: {directories: [coco_images, coco, .], archives: [coco_images.zip]}
      - files: [3dsrbench_v1_vlmevalkit_circular.tsv, 3DSRBench.tsv]  # its images are already mirrored
        extract:
          qid: ^(?P<base>\w{8})(?P<flip>-flip)?(?P<rotated>-\d)?$
          category: *group
          image_url: (?P<name>\w+\.jpg)$
        skip: "{rotated}"
        fields:
          id: "{base}{flip}"
          images: "{image}"
          question: "{question}"
          options: ["{A}", "{B}", "{C}", "{D}"]
          answer: "{answer}"
          cluster: "{name}"
          block: "{base}"
  breakdown: [task, category]
