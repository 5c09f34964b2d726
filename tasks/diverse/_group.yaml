group: diverse
task: [object_category, object_grounding, object_description, object_appearance, region_description]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: Robin3D's diverse instructions, which name, find and describe the objects of a 3D scene
