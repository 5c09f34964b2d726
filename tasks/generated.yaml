group: generated
task: [pgt, rooms, hallucination]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: Every generated task; needs no download but the model
