# The `paper` recipe at a size for a CPU: 64 images instead of 5,000, in 64 steps instead of 156.
base: paper
examples: 64
batch: 2
