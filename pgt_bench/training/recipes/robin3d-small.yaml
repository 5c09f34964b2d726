# For robin3d:small, which has no pretraining, on the probes that need geometry.
tasks: {hope_hard: 2, hroc_hard: 1, pf3dvg_hard: 2, 3dfqa_hard: 3}
parameters:
  amounts: {pairs: 16, views: false, paraphrases: true}
  questions: [nearer, color, nearer, taller]
examples: 14000
optimizer: muon
learning_rate: 3.0e-3
warmup: 0.01
batch: 4
micro_batch: 4
tuning: {language: full, connector: full}
model_args:
  dtype: float32
  post_vision: false  # with the objects first, a room's questions share one pass over them
  instruction_words: 0
  alignment_rooms: 40
  alignment_colors: true
  position_scale: 0.5
  projector_pace: 0.05
  relation_attention: true
  reference_weight: 0.3
  coordinate_weight: 0.1
eval_tasks: [hallucination_hard]
