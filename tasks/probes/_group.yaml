group: hallucination
task: [hope, hroc, pf3dvg, 3dfqa]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: Robin3D's four probes for objects and relations that a 3D scene does not have
