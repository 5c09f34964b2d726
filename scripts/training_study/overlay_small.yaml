# The `overlay` recipe at a size for a CPU: one epoch, in batches of 2 instead of 128.
base: overlay
epochs: 1
batch: 2
micro_batch: 1
tuning: {gradient_checkpointing: false}
