# Continues smolvlm-spatial on collages, which --backgrounds draws on a user's photos.
base: default
tasks: {collage_lessons: 4, varied_lessons: 1}
stages:
  - {examples: 150, batch: 2, rehearse: 1, learning_rate: 2.0e-4,
     parameters: {contrasts: 4, terse_share: 0.1, sorted_share: 0}}
