# The PGT paper's instruction-tuning regime, for a large GPU. It needs --instructions: every picture gets a task drawn
# on it, and that task's question is appended to its conversation.
tasks: {pgt: 1}
mixing: {mode: overlay, share: 1}
tuning: {language: full, connector: full, gradient_checkpointing: true}
epochs: 2
batch: 128
micro_batch: 4
learning_rate: 2.0e-5
weight_decay: 0.1
