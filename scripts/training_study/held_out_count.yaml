task: held_out_count
metadata:
  version: 1
  summary: Counts of 1 to 4 on everyday photographs, in prompts that no recipe trains on
  items: crossed_prompts.build_crossed_items
  sources: [coco_annotations]
  parameters:
    skill: count
    forms: [open, lettered]
    wordings: [4, 5, 6]
  breakdown: [format, prompt]
