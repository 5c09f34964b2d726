group: cvbench
task: [cvbench_2d, cvbench_3d]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
  - {metric: partial, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: CV-Bench, with its official average
