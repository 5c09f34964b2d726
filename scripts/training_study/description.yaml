task: description
metadata:
  version: 1
  summary: Whether the description of a What'sUp A photograph names its small object
  items: general_ability.build_description_items
