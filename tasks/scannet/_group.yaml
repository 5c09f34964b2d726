group: scannet
task: [scanrefer, multi3drefer, nr3d, sr3d, scan2cap, scanqa, sqa3d, pope_3d]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
  - {metric: partial, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: The public benchmarks on ScanNet, from your copies of their files
