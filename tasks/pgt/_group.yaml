group: pgt
task: [pgt_relation, pgt_coordinates, pgt_count, pgt_nearest, pgt_analogy]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: The PGT paper's five question kinds, on drawn markers
