# The full arm of the ablations. Its constant learning rate lasts beyond step 900, where the first relations are learned.
base: robin3d-small
tasks: {hope_hard: 2, hroc_hard: 1, pf3dvg_hard: 2, 3dfqa_hard: 2, object_grounding: 1, object_category: 1}
parameters:
  amounts: {pairs: 10, views: false, paraphrases: true}
  questions: [nearer, color, nearer, taller]
learning_rate: 4.0e-3
stages:
  - {examples: 4400, decay_to: 1}
  - {examples: 1200, warmup: 0}
model_args: {projector_pace: 0.2}
