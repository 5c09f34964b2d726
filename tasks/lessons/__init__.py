"""Tasks made for training: many questions about each image."""
