group: hallucination_hard
task: [hope_hard, hroc_hard, pf3dvg_hard, 3dfqa_hard]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 1
  summary: The four probes, with questions that a list of the room's classes does not answer
