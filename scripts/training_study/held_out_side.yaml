task: held_out_side
metadata:
  version: 1
  summary: Left or right on everyday photographs, in prompts that no recipe trains on
  items: crossed_prompts.build_crossed_items
  sources: [coco_annotations]
  parameters:
    skill: relation
    forms: [open, lettered, statement]
    wordings: [4, 5, 6, 7, 8, 9]
  breakdown: [format, prompt]
