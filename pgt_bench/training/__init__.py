"""Training data from generated tasks and instruction data, and the training loop."""
