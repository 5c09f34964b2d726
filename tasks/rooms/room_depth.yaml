task: room_depth
class: !function pgt_bench.harness.task.HarnessTask
metadata:
  version: 2
  items_version: 1
  summary: Say which of two marked points or objects is nearer to the camera
  items: pgt_bench.tasks.rooms.depth.depth_items
  parameters:
    formats: [label, letter, true_false]  # a box's label is the name of its colour
    markers: [point, tag, point, box]  # half points, half objects
    ratios: [1.8, 1.5, 1.25]  # of the farther depth to the nearer
  difficulty:
    depth_ratio: {harder: lower, phrase: "needs one depth to be {value:g} times the other"}
  breakdown: [lower_is_nearer, bigger_is_nearer, marker, format]
