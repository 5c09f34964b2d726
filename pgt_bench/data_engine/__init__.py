"""Robust Instruction Generation: Robin3D's mix of training data, its annotation files, and rephrasing."""
