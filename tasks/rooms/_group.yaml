group: rooms
task: [room_relation, room_count, room_distance, room_depth]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: false}
metadata:
  version: 2
  summary: Relations, counts, distances and depth in one view of a rendered room
