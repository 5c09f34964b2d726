# The Robin3D paper's settings, for Vicuna-7B on GPUs. It needs --instructions, --scenes and --model-arg features=DIR.
# Both stages use it: the first on adversarial and diverse rows, the second, from that folder, on the benchmarks' rows.
tasks: {hallucination: 1}  # none is mixed in, unless `mixing.share` is raised
parameters: {amounts: {pairs: 1, views: false}}
mixing: {mode: add, share: 0}
model_args: {template: vicuna, seed: 42, beams: 5, repetition_penalty: 3.0}
eval_tasks: [scanrefer, multi3drefer, scan2cap, scanqa, sqa3d]
tuning:
  language: lora
  connector: full
  lora_rank: 16
  lora_alpha: 16
  lora_dropout: 0.05
  lora_layers: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
  gradient_checkpointing: true
epochs: 2
batch: 64
micro_batch: 8
learning_rate: 6.4e-4
warmup: 0.05
decay_to: 0.27  # where the paper's cosine, planned for three epochs, stands when it is stopped after two
weight_decay: 0.02
max_gradient_norm: 0.01
