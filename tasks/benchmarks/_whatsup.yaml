group: whatsup
task: [whatsup_a, whatsup_b, whatsup_coco_one, whatsup_coco_two, whatsup_vg_one, whatsup_vg_two]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
  - {metric: partial, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: What'sUp's six splits of real photographs
