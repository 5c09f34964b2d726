# Half an hour of one CPU core for SmolLM2-135M on built-in rooms. The first stage teaches looking objects up, on short
# lists. The second has the probes at their full length, and more of those that need positions.
tasks: {hope: 2, hroc: 3, pf3dvg: 5, 3dfqa: 5, object_grounding: 1, object_description: 1}
parameters: {amounts: {pairs: 6, views: false}}
examples: 2200
learning_rate: 1.1e-3
warmup: 0.02
batch: 2
micro_batch: 2
stages:
  - tasks: {hope: 2, hroc: 2, pf3dvg: 3, 3dfqa: 3, object_category: 1, object_grounding: 1}
    parameters: {amounts: {pairs: 6, views: false}, parts: [1, 2, 1, 2, 3]}
    examples: 600
    learning_rate: 1.5e-3
    decay_to: 0.7
  - {}
tuning: {language: lora, connector: full, lora_rank: 16, lora_alpha: 32}
model_args:
  post_vision: false  # with the objects first, a room's questions share one pass over them
  template: plain
  instruction_words: 4
  alignment_rooms: 150
  projector_pace: 0.05
  placing_weight: 0.15
eval_tasks: [hallucination]
