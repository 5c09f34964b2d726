"""Checkpoints, presets and chat templates, which the local runtimes share."""
