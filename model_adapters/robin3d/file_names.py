"""The files in the directory of a trained Robin3D model."""

CONFIG_FILE = "robin3d_config.json"
WEIGHTS_FILE = "robin3d.safetensors"  # the projectors and the ID embeddings
LANGUAGE_DIRECTORY = "language"  # a LoRA adapter, or the whole language model
