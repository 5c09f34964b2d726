# The PGT paper's LoRA regime, for a GPU: the five 2D tasks on plain grey, and no real data.
tasks: {pgt: 1}
parameters: {backgrounds: [grey]}
examples: 5000
tuning: {language: lora, lora_rank: 8, lora_alpha: 32, lora_layers: [q_proj, k_proj, v_proj]}
epochs: 2
batch: 64
learning_rate: 1.0e-4
max_gradient_norm: 2
