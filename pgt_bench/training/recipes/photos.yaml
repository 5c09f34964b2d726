# Continues smolvlm-spatial on questions from your labeled boxes. It needs --coco-annotations and --coco-images.
base: default
# The photo tasks have three training wordings, so the lessons stay in the mixture.
tasks: {photo_relation: 4, photo_count: 3, varied_lessons: 1, collage_lessons: 1}
stages:
  - {examples: 540, batch: 4, rehearse: 1, learning_rate: 2.0e-4,
     parameters: {contrasts: 4, terse_share: 0.1, sorted_share: 0}}
eval_tasks: [photo_relation, photo_count, open_questions]
