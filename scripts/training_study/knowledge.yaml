task: knowledge
metadata:
  version: 1
  summary: General knowledge, without an image
  items: general_ability.build_knowledge_items
